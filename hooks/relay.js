// Carries Claude Code's events to one Python worker, and its answers back. It holds no policy.
// While it is live, MCP_COST_RELAY names the session and the command hooks exit at once.

const ANSWER_WITHIN_MS = 6000
const FIRST_RESPONSE_WAIT_MS = 5000 // A hook may take 10 seconds in all.
const RETRY_AFTER_MS = 60000

let worker // { token, askedAt }
let pin // The session's limits and totals, opaque here. Each new worker starts from it.
let block = false // on_error, as last reported.
let backstop // The total past which the last worker would have stopped the session.
let live // The session that MCP_COST_RELAY names.
let env // The first worker's variables, so that a later edit to the settings reaches no other.
let prompters = [] // The origins whose prompts start a step, as the worker names them.
let hung = false
let watching = false
let parent
let shown
let downUntil = 0
let queue = Promise.resolve()
let firstResponse // Resolves when this process's first response has ended.
let tickets = 0
const prefix = `live:${Math.random().toString(36).slice(2)}${Date.now().toString(36)}`
const told = new Set()
const errored = new Set() // Calls that failed or were declined, until their round is reported.
// Every call on $ is a round trip to the engine, so what its events have said is remembered.
let where = {}

// One timer at a time, not one for each exchange, for the same reason.
function watch($, afterMs) {
  watching = true
  $.clock.after(afterMs, () => {
    watching = false
    if (!worker?.askedAt) return
    const leftMs = worker.askedAt + ANSWER_WITHIN_MS - Date.now()
    if (leftMs > 0 && leftMs <= ANSWER_WITHIN_MS) return watch($, leftMs)
    hung = true
    $.process.signal({ token: worker.token, signal: 'SIGKILL' }).catch(() => {})
  })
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

async function talk($, event) {
  try {
    if (!worker) {
      // A reload of this module loses its variables, but not the engine's state.
      pin ??= (await $.state.get({ plugin: 'mcp-cost', key: 'pin' })).value
      env ??= (await $.state.get({ plugin: 'mcp-cost', key: 'env' })).value
      const argv = ['sh', `${$.plugin.root}/hooks/run.sh`, 'worker']
      worker = { token: (await $.process.open({ argv, env: env ?? {} })).token }
      event = { ...event, pin, after_hang: hung, project: await $.session.root() }
      hung = false
    }
    const { token } = worker
    worker.askedAt = Date.now()
    if (!watching) watch($, ANSWER_WITHIN_MS)
    const sent = $.process.send({ token, text: `${JSON.stringify(event)}\n` })
    const [answer] = await Promise.all([readLine($, token), sent])
    worker.askedAt = undefined
    return answer
  } catch (error) {
    $.ui.log(`worker: ${error}`, { to: 'debug' })
    if (worker) $.process.close({ token: worker.token }).catch(() => {})
    worker = undefined
  }
}

async function exchange($, fields, withUsage) {
  if (Date.now() < downUntil) return
  const session_id = fields.session_id ?? where.session_id ?? (await $.session.id())
  const session_usage = withUsage ? await $.session.usage() : undefined
  const event = { ...where, ...fields, session_id, session_usage }
  const answer = (await talk($, event)) ?? (await talk($, event))
  if (!answer) return withdraw($)
  pin = answer.pin
  block = answer.block
  if (fields.hook_event_name === 'Request') backstop = answer.backstop
  env ??= answer.env
  prompters = answer.prompters ?? prompters
  $.state.set({ plugin: 'mcp-cost', key: 'pin' }, pin ?? null).catch(() => {})
  if (live !== session_id) {
    $.state.set({ plugin: 'mcp-cost', key: 'env' }, env ?? null).catch(() => {})
    await $.env.set('MCP_COST_RELAY', (live = session_id))
  }
  if ((answer.parent ?? parent) !== parent)
    await $.env.set('MCP_COST_PARENT', (parent = answer.parent))
  if ((answer.status ?? shown) !== shown) $.ui.status((shown = answer.status) || undefined)
  for (const text of answer.user) tell($, text)
  return answer
}

async function withdraw($) {
  downUntil = Date.now() + RETRY_AFTER_MS
  if (!live) return
  live = undefined
  await $.env.set('MCP_COST_RELAY', undefined)
  $.ui.status((shown = undefined))
  tell($, 'The worker stopped answering. Command hooks are guarding this session instead.')
}

function tell($, text) {
  // A failure can repeat on every event, and the worker that failed cannot remember saying so.
  if (text.startsWith('The guard failed') && told.has(text)) return
  told.add(text)
  $.ui.log(text)
}

// Parallel loops share the one pipe. An empty answer leaves the event to the command hooks.
async function ask($, fields, withUsage = false) {
  const wasLive = live
  const turn = queue.then(() => exchange($, fields, withUsage))
  queue = turn.catch(() => {})
  const answer = await turn.catch(() => withdraw($))
  if (answer?.breakdown) {
    const { context } = await $.session.usage({ breakdown: 'summary' })
    await ask($, {
      hook_event_name: 'Breakdown',
      breakdown: { ...context.breakdown, gridRows: undefined },
    })
  }
  return answer ?? (wasLive ? failed() : {})
}

function failed() {
  const text = 'mcp-cost: The guard did not answer, and "on_error" is "block". Try again.'
  return block ? { refuse: text, deny: text } : {}
}

// Whatever keeps killing the worker can kill the command hooks too.
async function pastBackstop($) {
  if (live || backstop === undefined || (await $.session.usage()).cost.usd <= backstop) return
  return (
    'mcp-cost: Stopped at a spending limit, by the last figures from before the guard went down. ' +
    'Run `mcp-cost doctor`. Your next prompt goes on without this check.'
  )
}

function* refusal(e, answer) {
  yield { kind: 'text', index: 0, text: answer }
  return {
    turnId: e.turnId,
    index: e.index,
    answer,
    toolUses: [],
    stopReason: 'end_turn',
    usage: null,
  }
}

// A dropped prompt is put back in the input box, in the way of the command that lifts the limit.
// A short one is quoted in the refusal instead; a long one stays, so that it is not lost.
async function clearInput($, dropped) {
  if ((await $.prompt.read()).text === dropped) await $.prompt.fill({ text: '', mode: 'replace' })
}

async function forward($, e, next) {
  if (!e.agent_id)
    where = { session_id: e.session_id, transcript_path: e.transcript_path, cwd: e.cwd }
  const errored_calls = e.tool_calls
    ?.map((call) => call.tool_use_id)
    .filter((id) => errored.delete(id))
  const withUsage = ['Stop', 'SessionEnd', 'PreCompact'].includes(e.hook_event_name)
  const answer = await ask($, { ...e, errored_calls }, withUsage)
  const veto = { PreCompact: answer.refuse, ConfigChange: answer.deny }[e.hook_event_name]
  if (veto) return { block: veto }
  const result = await next(e)
  // At a stop, other plugins' Stop hooks still run, but cannot send the model back to work.
  if (answer.refuse && ['Stop', 'SubagentStop'].includes(e.hook_event_name)) return {}
  if (!answer.context?.length) return result
  return { ...result, additionalContext: [...(result.additionalContext ?? []), ...answer.context] }
}

export const register = (on) => {
  on('turn.step', async function* ($, e, next) {
    const request = { ticket: `${prefix}:${++tickets}`, agent_id: e.agentId, began_ms: Date.now() }
    const answer = await ask($, { hook_event_name: 'Request', ...request, model: e.model }, true)
    const refuse = answer.refuse ?? (await pastBackstop($))
    if (refuse) return yield* refusal(e, refuse)
    let result
    let ended
    firstResponse ??= new Promise((resolve) => (ended = resolve))
    try {
      return (result = yield* next(e))
    } finally {
      // Not awaited: the queue keeps it ahead of whatever is asked next.
      const settled = { hook_event_name: 'Response', ...request, response: result?.usage }
      ask($, { ...settled, answered: Boolean(result?.stopReason) }, true).catch(() => {})
      ended?.()
    }
  }).catch(async function* ($, e, next) {
    const { refuse } = failed()
    if (refuse && !next.called) return yield* refusal(e, refuse)
    if (!next.called)
      tell($, 'The guard failed (it ran out of time), so a request was not checked.')
    return yield* next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    if (prompters.includes(e.origin.kind)) backstop = undefined
    const event = { hook_event_name: 'UserPromptSubmit', prompt: e.text, origin: e.origin.kind }
    const { refuse, context } = await ask($, { ...event, model: await $.session.model() }, true)
    if (!refuse)
      return next(context?.length ? { ...e, context: [...(e.context ?? []), ...context] } : e)
    const drop = refuse.replaceAll('\n', ' ') // It is drawn as one line.
    if (e.origin.kind !== 'composer' || e.attachments || !/^.{1,200}$/.test(e.text)) return { drop }
    $.clock.after(100, () => clearInput($, e.text).catch(() => {}))
    return { drop: `${drop} Not sent: ${e.text}` }
  })

  on('command.run', async ($, e, next) => {
    const event = { command_name: e.command, command_args: e.args, origin: e.origin.kind }
    const { reply, refuse } = await ask(
      $,
      { hook_event_name: 'UserPromptExpansion', ...event },
      true,
    )
    const text = reply ?? refuse?.replace('mcp-cost: ', '')
    return text ? { text, isTextDisplayOnly: true } : next(e)
  })

  on('tool.call', async ($, e, next) => {
    const { tool, tool_use_id, agentId, ...tool_input } = e
    const call = { tool_name: tool, tool_use_id, agent_id: agentId }
    const { deny } = await ask($, { hook_event_name: 'PreToolUse', ...call, tool_input })
    const result = deny ? { deny } : await next(e)
    if (result.deny || result.isError) errored.add(tool_use_id)
    return result
  })

  on('agent.spawn', async ($, e, next) => {
    // The allowance is unknown until a response has ended, and a spawn can overtake its own.
    await new Promise((resolve) => {
      const timer = $.clock.after(FIRST_RESPONSE_WAIT_MS, resolve)
      Promise.resolve(firstResponse).then(() => resolve(timer.cancel()))
    })
    const event = {
      hook_event_name: 'Spawn',
      agent_id: e.parentAgentId,
      tool_use_id: `${e.tool_use_id}:${++tickets}`,
      subagent_type: e.subagentType,
      model: e.model,
      parent_model: e.parentModel,
    }
    const { deny, model } = await ask($, event, true)
    return deny ? { deny } : next(model ? { ...e, model } : e)
  })

  on('turn.complete', async ($, e, next) => {
    if (e.agentId) await ask($, { hook_event_name: 'AgentEnd', agent_id: e.agentId })
    return next(e)
  })

  on('classic.SessionStart', forward)
  on('classic.PostToolUseFailure', forward)
  on('classic.PostToolBatch', forward)
  on('classic.SubagentStart', forward)
  on('classic.SubagentStop', forward)
  on('classic.Stop', forward)
  on('classic.PreCompact', forward)
  on('classic.ConfigChange', forward)
  on('classic.Elicitation', forward)
  on('classic.ElicitationResult', forward)
  on('classic.SessionEnd', async ($, e, next) => {
    if (e.reason === 'clear' || e.reason === 'resume') return forward($, e, next)
    // On exit Claude Code ends the worker first, so the last event is the command hook's.
    await $.env.set('MCP_COST_RELAY', (live = undefined))
    return next(e)
  })
}
