// Carries Claude Code's events to the worker, and carries out its answers. It holds no policy.

import { bytes, clip } from './clip.js'
import { askEarly, claimEarly } from './early.js'
import { ask, link, tell } from './pipe.js'
import { agentStarts, noteResult, standIn, takeRound } from './standins.js'
import { gate, isOurDialog, unchecked } from './steer.js'
import { capped, untouched } from './stream.js'

const FIRST_RESPONSE_WAIT_MS = 5000 // A hook may take 10 seconds in all.
const MOST_INPUT = 65536
const MOST_RESULT = 8192
const THINKING_ROOM = 2048 // Claude Code adds this to the maximum of a plugin's own prompt.

const BROKE = 'The guard failed (a hook did not finish), so something was not checked.'

let backstop // The total past which the last worker would have stopped the session.
let firstResponse // Resolves when this process's first response has ended.
let continuing = 0 // Calls of model.complete that Claude Code raises again as model.fork.
let tickets = 0
const prefix = `live:${Math.random().toString(36).slice(2)}${Date.now().toString(36)}`
const errored = new Set() // Calls that failed or were declined, until their round is reported.

const stamp = (agent_id) => ({ ticket: `${prefix}:${++tickets}`, agent_id, began_ms: Date.now() })

// It need not be awaited: the queue keeps it ahead of whatever is asked next.
function settle($, request, result) {
  const ended = { response: result?.usage, stop_reason: result?.stopReason }
  return ask($, { hook_event_name: 'Response', ...request, ...ended }, true).catch(() => {})
}

// A request that no turn.step sees. Its cost shows in Claude Code's total alone.
async function sideCall($, e, next, fields, refuse, within = () => e) {
  const request = stamp(e.agentId ?? e.from?.agentId)
  try {
    const model = fields.model ?? (await $.session.model())
    const event = { hook_event_name: 'SideCall', ...request, ...fields, model }
    const answer = await gate($, event, next.signal)
    return answer.refuse ? refuse(answer.refuse) : await next(within(answer.cap))
  } finally {
    settle($, request)
  }
}

const deny = (text) => ({ deny: text })
const isOurs = (next) => next.origin?.plugin === 'mcp-cost'

// What a hook that has thrown, or run out of time, does instead: as on_error says.
async function rescue($, e, next, refuse) {
  if (next.called) return next(e)
  const text = (await unchecked($, BROKE)).refuse
  if (text) return refuse(text)
  tell($, BROKE)
  return next(e)
}

// Whatever keeps killing the worker can kill the command hooks too.
async function pastBackstop($) {
  if (link.live || backstop === undefined || (await $.session.usage()).cost.usd <= backstop) return
  return (
    'mcp-cost: Stopped at a spending limit, by the last figures from before the guard went down. ' +
    'Run `/mcp-cost:doctor`. Your next prompt goes on without this check.'
  )
}

// No model ends an answer in Claude Code on a stop sequence, so a program can tell ours by that.
function* refusal(e, answer) {
  const ending = { stopReason: 'stop_sequence', usage: null }
  yield { kind: 'text', index: 0, text: answer }
  yield { kind: 'stop', ...ending }
  return { turnId: e.turnId, index: e.index, answer, toolUses: [], ...ending }
}

// A dropped prompt is put back in the input box, in the way of the command that lifts the limit.
// A short one is quoted in the refusal instead; a long one stays, so that it is not lost.
async function clearInput($, dropped) {
  if ((await $.prompt.read()).text === dropped) await $.prompt.fill({ text: '', mode: 'replace' })
}

async function startAfresh($, text) {
  await $.command.run({ command: 'clear' })
  await $.prompt.fill({ text, mode: 'replace' })
}

function round(calls) {
  const lost = { bytes: 0 }
  const tool_calls = calls.map((call) => ({
    ...call,
    tool_input: clip(call.tool_input, MOST_RESULT),
    tool_response: clip(call.tool_response, MOST_RESULT, lost),
  }))
  const errored_calls = calls.map((call) => call.tool_use_id).filter((id) => errored.delete(id))
  return { tool_calls, errored_calls, clipped_bytes: lost.bytes }
}

async function forward($, e, next) {
  const name = e.hook_event_name
  link.hears = true
  if (!e.agent_id)
    link.where = { session_id: e.session_id, transcript_path: e.transcript_path, cwd: e.cwd }
  const { tool_calls, tool_input, last_assistant_message, ...rest } = e
  const event = { ...clip(rest, MOST_RESULT), ...(tool_calls && round(tool_calls)) }
  const asked = ask($, event, name === 'Stop' || name === 'SessionEnd')
  // Our command hook takes over if the worker fails, so settings hooks wait for its answer. For the
  // batch in every turn that is too slow, and its request is still to be gated.
  const meanwhile = name === 'PostToolBatch' && link.live ? next(e) : undefined
  const [answer] = await Promise.all([asked, meanwhile])
  if (name === 'ConfigChange' && answer.deny) return { block: answer.deny }
  const result = await (meanwhile ?? next(e))
  if (name === 'PostToolBatch' && !e.agent_id) askEarly($, stamp())
  // At a stop, other plugins' Stop hooks still run, but cannot send the model back to work.
  if (answer.refuse && (name === 'Stop' || name === 'SubagentStop')) return {}
  if (!answer.context?.length) return result
  return { ...result, additionalContext: [...(result.additionalContext ?? []), ...answer.context] }
}

export const register = (on) => {
  on('turn.step', async function* ($, e, next) {
    const early = await claimEarly(e)
    const request = early?.request ?? stamp(e.agentId)
    let result
    let ended
    try {
      const calls = takeRound(e.agentId)
      if (calls) await standIn($, 'PostToolBatch', e.agentId, round(calls))
      const event = { hook_event_name: 'Request', ...request, model: e.model }
      const answer = early?.answer ?? (await gate($, event, next.signal))
      if (answer.saved) backstop = answer.backstop
      const refuse = answer.refuse ?? (await pastBackstop($))
      if (refuse) return yield* refusal(e, refuse)
      firstResponse ??= new Promise((resolve) => (ended = resolve))
      const stream = next(e)
      return (result = yield* answer.cap ? capped($, request.ticket, stream) : untouched($, request.ticket, stream))
    } finally {
      settle($, request, result)
      ended?.()
    }
  }).catch(async function* ($, e, next) {
    const text = next.called ? undefined : (await unchecked($, BROKE)).refuse
    if (!text && !next.called) tell($, BROKE)
    return yield* text ? refusal(e, text) : next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    if (link.prompters.includes(e.origin.kind)) backstop = undefined
    const prompt = { prompt: e.text.slice(0, MOST_RESULT), bytes: bytes(e.text), origin: e.origin.kind }
    const event = { hook_event_name: 'UserPromptSubmit', ...stamp(), ...prompt }
    const answer = await gate($, { ...event, model: await $.session.model() }, next.signal)
    const { refuse, context } = answer
    if (!refuse)
      return next(context?.length ? { ...e, context: [...(e.context ?? []), ...context] } : e)
    const drop = refuse.replaceAll('\n', ' ') // It is drawn as one line.
    if (answer.afresh) $.clock.after(100, () => startAfresh($, e.text).catch(() => {}))
    const short = e.origin.kind === 'composer' && !e.attachments && /^.{1,200}$/.test(e.text)
    if (answer.afresh || !short) return { drop }
    $.clock.after(100, () => clearInput($, e.text).catch(() => {}))
    return { drop: `${drop} Not sent: ${e.text}` }
  }).catch(($, e, next) => rescue($, e, next, (drop) => ({ drop })))

  on('command.run', async ($, e, next) => {
    const request = { ...stamp(), model: await $.session.model() }
    const command = { command_name: e.command, command_args: clip(e.args, MOST_RESULT) }
    const event = { hook_event_name: 'UserPromptExpansion', ...command, origin: e.origin.kind }
    const { reply, refuse, suggest, held } = await gate($, { ...event, ...request }, next.signal)
    if (suggest) $.clock.after(100, () => $.prompt.suggest({ text: suggest }).catch(() => {}))
    const text = reply ?? refuse?.replace('mcp-cost: ', '')
    try {
      return text ? { text, isTextDisplayOnly: true } : await next(e)
    } finally {
      if (held || refuse) settle($, request)
      else if (e.command === 'compact' && !link.hears) await settle($, request) // See standins.js.
    }
  }).catch(($, e, next) => rescue($, e, next, (text) => (e.command === 'btw' ? { text } : next(e))))

  on('tool.call', async ($, e, next) => {
    if (isOurs(next)) return next(e) // Our own dialog.
    const { tool, tool_use_id, agentId, ...input } = e
    const call = { tool_name: tool, tool_use_id, agent_id: agentId, tool_input: clip(input, MOST_INPUT) }
    const watched = link.watched.test(`${tool} ${JSON.stringify(call.tool_input)}`)
    const answer = watched ? await ask($, { hook_event_name: 'PreToolUse', ...call }) : {}
    let result = answer.deny && deny(answer.deny)
    result ??= await (tool === 'WebSearch' ? sideCall($, e, next, { kind: 'search' }, deny) : next(e))
    if (result.deny || result.isError) errored.add(tool_use_id)
    return noteResult(call, result)
  }).catch(($, e, next) => rescue($, e, next, deny))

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
      bytes: bytes(e.prompt),
      resume: Boolean(e.resume),
    }
    const answer = await ask($, event, true)
    return answer.deny ? deny(answer.deny) : next(answer.model ? { ...e, model: answer.model } : e)
  }).catch(($, e, next) => rescue($, e, next, deny))

  on('session.compact', async ($, e, next) => {
    const fields = { kind: 'compaction', trigger: e.trigger, continues: true }
    const result = await sideCall($, e, next, fields, (skip) => ({ skip }))
    if (!result.skip && e.trigger !== 'precompute')
      await standIn($, 'SessionStart', e.agentId, { source: 'compact' })
    return result
  }).catch(($, e, next) => rescue($, e, next, (skip) => ({ skip })))

  on('model.complete', async ($, e, next) => {
    if (isOurs(next)) return next(e) // A refresh, which has been through the gate.
    const own = e.maxTokens ?? (e.from ? undefined : e.thinking ? 16384 : 1024)
    const extra = e.from ? 0 : THINKING_ROOM
    const size = { bytes: bytes(e.prompt) + bytes(e.system), max_tokens: own && own + extra }
    const fields = { kind: 'plugin', model: e.model, continues: !!e.from, ...size }
    // The process's cap does not reach a call with a maximum of its own.
    const within = (cap) => (cap - extra < own ? { ...e, maxTokens: Math.max(1, cap - extra) } : e)
    continuing += fields.continues
    try {
      return await sideCall($, e, next, fields, deny, within)
    } finally {
      continuing -= fields.continues
    }
  }).catch(($, e, next) => rescue($, e, next, deny))

  on('model.fork', ($, e, next) => {
    const fields = { kind: 'plugin', bytes: bytes(e.prompt), continues: true }
    return continuing || isOurs(next) ? next(e) : sideCall($, e, next, fields, deny)
  }).catch(($, e, next) => rescue($, e, next, deny))

  on('model.classify', ($, e, next) => {
    const size = { bytes: bytes(e.text), max_tokens: THINKING_ROOM + 100 }
    return sideCall($, e, next, { kind: 'plugin', model: e.options?.model, ...size }, deny)
  }).catch(($, e, next) => rescue($, e, next, deny))

  on('turn.start', async ($, e, next) => {
    if (e.agentId) await agentStarts($, e.agentId)
    return next(e)
  })

  on('turn.complete', async ($, e, next) => {
    if (e.agentId) await ask($, { hook_event_name: 'AgentEnd', agent_id: e.agentId })
    else if (link.hears) await ask($, { hook_event_name: 'Idle' }) // Or a hold could outlive the process.
    else await standIn($, 'Stop', undefined, {}, true)
    return next(e)
  })

  on('ui.render', { component: 'StatusLine' }, async ($, e, next) => {
    const { value } = await $.state.get({ plugin: 'mcp-cost', key: 'line' })
    const rows = e.props.text?.trimEnd().split('\n') ?? [] // The user's own line comes first.
    if (!value || rows.length >= e.props.maxRows) return next(e)
    return next({ ...e, props: { ...e.props, text: [...rows, `mcp-cost: ${value}`].join('\n') } })
  })

  // The model can write a settings hook, and a settings hook can answer a dialog. None hears ours.
  on('classic.PreToolUse', { tool: 'AskUserQuestion' }, ($, e, next) => (isOurDialog(e) ? {} : next(e)))
  on('classic.PermissionRequest', { tool_name: 'AskUserQuestion' }, ($, e, next) =>
    isOurDialog(e.tool_input) ? {} : next(e),
  )

  on('classic.ConfigChange', forward).catch(($, e, next) =>
    rescue($, e, next, (block) => ({ block })),
  )
  on('classic.Stop', forward).catch(($, e, next) => rescue($, e, next, () => ({})))
  on('classic.SubagentStop', forward).catch(($, e, next) => rescue($, e, next, () => ({})))
  on('classic.SessionStart', forward)
  on('classic.PostToolUseFailure', forward)
  on('classic.PostToolBatch', forward)
  on('classic.SubagentStart', forward)
  on('classic.Elicitation', forward)
  on('classic.ElicitationResult', forward)
  on('classic.SessionEnd', async ($, e, next) => {
    if (e.reason === 'clear' || e.reason === 'resume') return forward($, e, next)
    // On exit Claude Code ends the worker first, so the last event is the command hook's.
    await $.env.set('MCP_COST_RELAY', (link.live = undefined))
    return next(e)
  })
}
