// The pipe to the Python worker: one event at a time, from every loop of the session.
// While it is live, MCP_COST_RELAY names the session, and the command hooks exit at once.

import { clip } from './clip.js'
import { keep } from './save.js'

const ANSWER_WITHIN_MS = 6000
const RETRY_AFTER_MS = 60000
const WORKER_DOWN = 'The worker stopped answering.'
const SAVE_AFTER_MS = 200
export const FRESH_MS = 250 // For so long, Claude Code's figures and the worker's answer stand.
const MOST_CHARACTERS = 1_300_000 // The pipe takes 4 MiB at once, and a character up to 3 bytes.

// What the worker last said, and what the hooks need to know of the pipe.
export const link = {
  live: undefined, // The session that MCP_COST_RELAY names.
  onError: 'ask',
  fault: undefined, // Why the guard cannot be asked, while it cannot.
  shortens: true, // Whether this plugin may set the cap. An organisation's policy can forbid it.
  prompters: [], // The origins whose prompts start a step.
  watched: /^/, // The tool calls to put to the worker. It hears of the rest with their results.
  cap: undefined, // The max_tokens that every request is now sent with.
  where: {}, // Every call on $ is a round trip, so what the engine's events said is remembered.
  hears: false, // Whether classic.* events reach this plugin. See standins.js.
  launched: [], // Requests sent since the last event.
  unclaimed: undefined, // A request admitted early. The next event withdraws it. See early.js.
  sleepers: new Map(), // For each request that is held back, what wakes it.
}

let worker // { token, askedAt }
let saved // The session's limits and totals, opaque here. Each new worker starts from it.
let env // The first worker's variables, so that a later edit to the settings reaches no other.
let ownBody // What the user had in CLAUDE_CODE_EXTRA_BODY before the cap went in.
let parent
let deaf = false
let status
let shown
let drawn
let inTerminal = false
let hung = false
let watching = false
let saving = false
let downUntil = 0
let usageAt = 0
let setup = {}
let setupStands = false
let isNear = false // A dearer request than the last might not fit.
let hasLifeline = false
let isOld = false // This Claude Code cannot run a worker, and the command hooks can guard it.
const told = new Set()
const jobs = []
let pumping = false
let onJob

// Esc aborts every call that a hook has in flight, which would leave half a line in the pipe.
// So no hook touches the pipe: a timer's task does, and that belongs to no hook.
async function pump($) {
  await uncap($).catch(() => {})
  await $.env.set('MCP_COST_RELAY_ASKS', undefined).catch(() => {})
  link.shortens = await writeBody($, await $.env.get('CLAUDE_CODE_EXTRA_BODY').catch(() => {}))
  for (;;) {
    if (!jobs.length) await new Promise((resolve) => (onJob = resolve))
    const { fields, withUsage, resolve } = jobs.shift()
    const answer = await exchange($, fields, withUsage).catch(() => {})
    if (!answer) await withdraw($).catch(() => {})
    resolve(answer)
  }
}

// An empty answer leaves the event to the command hooks.
export async function ask($, fields, withUsage = false) {
  if (!pumping) $.clock.after(0, () => void pump($))
  pumping = true
  const answer = await new Promise((resolve) => {
    jobs.push({ fields, withUsage, resolve })
    onJob?.()
  })
  if (answer?.breakdown) {
    const { context } = await $.session.usage({ breakdown: 'summary' })
    const breakdown = { ...context.breakdown, gridRows: undefined }
    await ask($, { hook_event_name: 'Breakdown', breakdown })
  }
  return answer ?? {}
}

export function tell($, text) {
  // A failure can repeat on every event, and the worker that failed cannot remember saying so.
  if (text.startsWith('The guard failed')) {
    if (told.has(text)) return
    told.add(text)
  }
  $.ui.log(text)
}

async function exchange($, fields, withUsage) {
  if (Date.now() < downUntil && !(link.fault && fields.hook_event_name === 'UserPromptSubmit')) return
  const withdrawn = link.unclaimed
  link.unclaimed = undefined
  const where = link.where.session_id ? link.where : await locate($)
  const session_id = fields.session_id ?? where.session_id
  const isFresh = fields.hook_event_name === 'Request' && Math.abs(Date.now() - usageAt) < FRESH_MS
  const [session_usage] = await Promise.all([withUsage && !isFresh ? $.session.usage() : undefined, readSetup($, fields)])
  if (session_usage) usageAt = Date.now()
  const launched = link.launched.splice(0)
  const event = { ...where, ...fields, session_id, session_usage, launched, withdrawn }
  Object.assign(event, setup, { shortens: link.shortens })
  const answer = (await askWorker($, event)) ?? (await askWorker($, event))
  if (fields.early && answer?.held) link.unclaimed = fields.ticket
  if (answer) await carryOut($, answer, session_id)
  // The policy changed, as at a new login. The request is weighed again at its whole length.
  if (answer?.held && event.shortens && !link.shortens) {
    link.unclaimed = fields.ticket
    return exchange($, { ...fields, choice: undefined }, false)
  }
  return answer
}

// Fast mode and an advisor make a request dearer, and only the settings tell of them beforehand.
// They are read again after a prompt or a command, and near a limit before each request.
async function readSetup($, { hook_event_name: name }) {
  if (name === 'UserPromptExpansion' || name === 'UserPromptSubmit') setupStands = false
  if (!/Request|SideCall/.test(name) || (setupStands && !isNear)) return
  setupStands = true
  const read = (key) => $.settings.read({ key }).catch(() => {})
  const [fast, advisor] = await Promise.all([read('fastMode'), read('advisorModel')])
  setup = { fast, advisor }
}

async function locate($) {
  const [session_id, info, cwd] = await Promise.all([$.session.id(), $.session.info(), $.session.cwd()])
  return { session_id, transcript_path: info.transcriptPath, cwd }
}

async function carryOut($, answer, session) {
  saved = answer.saved
  env ??= answer.env
  link.onError = answer.on_error
  isNear = answer.near ?? isNear
  isOld = false
  downUntil = 0
  if (link.fault) await $.env.set('MCP_COST_RELAY_ASKS', (link.fault = undefined))
  if (!hasLifeline) await openLifeline($)
  link.prompters = answer.prompters ?? link.prompters
  if (answer.watched) link.watched = new RegExp(answer.watched, 'i')
  save($)
  if (link.live !== session) await $.env.set('MCP_COST_RELAY', (link.live = session))
  // Nothing stands in for SessionEnd, ConfigChange and PreCompact, so their command hooks still run.
  if (deaf === link.hears) await $.env.set('MCP_COST_RELAY_DEAF', (deaf = !link.hears) ? '1' : undefined)
  if ((answer.parent ?? parent) !== parent)
    $.env.set('MCP_COST_PARENT', (parent = answer.parent)).catch(() => {})
  if (link.shortens && answer.cap !== link.cap) await setCap($, answer.cap)
  await keep($, answer)
  status = answer.status ?? status
  await show($, answer.waiting)
  for (const text of answer.user) tell($, text)
  link.sleepers.get(answer.wake)?.()
}

// Claude Code can unload this module and leave its variables set. It does end the module's
// processes, so the command hooks keep quiet only for as long as this one lives.
async function openLifeline($) {
  const { token } = await $.process.open({ argv: ['sh', '-c', 'echo $$; exec cat'] })
  await $.env.set('MCP_COST_RELAY_PID', String(await readLine($, token)))
  hasLifeline = true
}

// A reload of this module loses its variables, but not the engine's state. /clear does the opposite,
// so even what never changes is saved each time.
function save($) {
  if (saving) return
  saving = true
  $.clock.after(SAVE_AFTER_MS, () => {
    saving = false
    $.state.set({ plugin: 'mcp-cost', key: 'saved' }, saved ?? null).catch(() => {})
    $.state.set({ plugin: 'mcp-cost', key: 'env' }, env ?? null).catch(() => {})
  })
}

// What $.ui.status pins has a warning sign, which suits only a wait. A terminal draws the rest
// plainly, in the relay's StatusLine hook; other surfaces have no such place.
async function show($, waiting) {
  if (status !== drawn) {
    drawn = status
    inTerminal ||= (await $.session.surfaces()).includes('terminal')
    if (inTerminal) $.state.set({ plugin: 'mcp-cost', key: 'line' }, status ?? '').catch(() => {})
  }
  const text = waiting ?? ((!inTerminal && status) || undefined)
  if (text !== shown) $.ui.status((shown = text))
}

// The cap reaches whatever this process starts. So the user's own value goes along with it, for
// hooks/uncap.sh and a nested relay to put back.
async function setCap($, cap) {
  if (link.cap === undefined) {
    ownBody = (await $.env.get('CLAUDE_CODE_EXTRA_BODY')) ?? ''
    await $.env.set('MCP_COST_OWN_BODY', `=${ownBody}`)
  }
  link.cap = cap
  if (cap === undefined) return uncap($)
  link.shortens = await writeBody($, JSON.stringify({ ...parsed(ownBody), max_tokens: cap }))
}

// A refusal is the organisation's policy, and no fault.
function writeBody($, body) {
  return $.env.set('CLAUDE_CODE_EXTRA_BODY', body).then(() => true, () => false)
}

async function uncap($) {
  const kept = await $.env.get('MCP_COST_OWN_BODY')
  if (!kept) return
  await writeBody($, kept.slice(1) || undefined)
  await $.env.set('MCP_COST_OWN_BODY', undefined)
}

function parsed(body) {
  try {
    return JSON.parse(body)
  } catch {
    return {} // Claude Code ignores it too.
  }
}

async function withdraw($) {
  if (Date.now() >= downUntil) downUntil = Date.now() + RETRY_AFTER_MS
  for (const wake of link.sleepers.values()) wake()
  if (link.fault || isOld) return
  const wasLive = link.live
  if (wasLive) {
    link.live = undefined
    link.fault = WORKER_DOWN
    await $.env.set('MCP_COST_RELAY', undefined)
    if (link.cap !== undefined) await setCap($, undefined)
    await show($, (status = undefined))
  }
  const { stdout } = await $.process.run(['sh', `${$.plugin.root}/hooks/run.sh`, 'fault', link.fault ?? ''])
  const [, choice, problem] = /^(\w+) (.+)/.exec(stdout) ?? []
  link.fault = problem ?? link.fault
  isOld = !link.fault
  if (isOld) return
  // A session that was live goes by the setting that it had, whatever the file says now.
  if (!wasLive) link.onError = choice === 'off' ? 'allow' : choice
  await $.env.set('MCP_COST_RELAY_ASKS', await $.session.id())
  const instead =
    link.fault === WORKER_DOWN ? 'Command hooks are guarding this session instead.' : 'Spending limits are not being enforced.'
  if (choice !== 'off' && link.onError === 'allow') tell($, `${link.fault} ${instead}`)
}

async function askWorker($, event) {
  try {
    if (!worker) {
      saved ??= (await $.state.get({ plugin: 'mcp-cost', key: 'saved' })).value
      env ??= (await $.state.get({ plugin: 'mcp-cost', key: 'env' })).value
      const argv = ['sh', `${$.plugin.root}/hooks/run.sh`, 'worker', 'claude-code']
      worker = { token: (await $.process.open({ argv, env: env ?? {} })).token }
      event = { ...event, saved, after_hang: hung, project: await $.session.root() }
      hung = false
    }
    let line = JSON.stringify(event)
    if (line.length > MOST_CHARACTERS) line = JSON.stringify({ ...clip(event, 200), saved: event.saved })
    const { token } = worker
    worker.askedAt = Date.now()
    if (!watching) watch($, ANSWER_WITHIN_MS)
    const sent = $.process.send({ token, text: `${line}\n` })
    const [answer] = await Promise.all([readLine($, token), sent])
    worker.askedAt = undefined
    return answer
  } catch (error) {
    $.ui.log(`worker: ${error}`, { to: 'debug' })
    if (worker) $.process.close({ token: worker.token }).catch(() => {})
    worker = undefined
  }
}

async function readLine($, token) {
  let line = ''
  while (!line.endsWith('\n')) {
    const piece = await $.process.read({ token })
    if (piece.exit) throw new Error('the worker ended')
    if (piece.stream === 'stdout') line += piece.text
  }
  return JSON.parse(line)
}

// One timer at a time, not one for each exchange, as each is a round trip.
function watch($, afterMs) {
  watching = true
  $.clock.after(afterMs, () => {
    watching = false
    if (link.unclaimed) ask($, { hook_event_name: 'Idle' }) // The turn ended without that request.
    if (!worker?.askedAt) return
    const leftMs = worker.askedAt + ANSWER_WITHIN_MS - Date.now()
    if (leftMs > 0 && leftMs <= ANSWER_WITHIN_MS) return watch($, leftMs)
    hung = true
    $.process.signal({ token: worker.token, signal: 'SIGKILL' }).catch(() => {})
  })
}
