// Where an organisation has managed settings, a plugin that the user installed hears no classic.*
// event. Until one is heard, the same events are put together from the engine's own. Nor does it
// hear of a compaction, so that is held by a command hook, until the loop's next event here.

import { ask, link } from './pipe.js'

const MEDIA = { image: 'image', pdf: 'document' }
const rounds = new Map() // For each loop, its tool calls since its last request.
const owed = new Map() // For each loop, words that go with its next tool result.

export async function standIn($, hook_event_name, agent_id, fields, withUsage) {
  if (link.hears) return
  const { context } = await ask($, { hook_event_name, agent_id, ...fields }, withUsage)
  if (context?.length) owed.set(agent_id, [...(owed.get(agent_id) ?? []), ...context])
}

export function noteResult(call, result) {
  if (link.hears) return result
  const [loop, type] = [call.agent_id, MEDIA[result.result?.type]]
  const tool_response = type ? [{ type }] : (result.deny ?? result.text)
  rounds.set(loop, [...(rounds.get(loop) ?? []), { ...call, tool_response }])
  if (result.deny || !owed.has(loop)) return result
  const context = [...(result.context ?? []), ...owed.get(loop)]
  owed.delete(loop)
  return { ...result, context }
}

export function takeRound(loop) {
  const calls = rounds.get(loop)
  rounds.delete(loop)
  return calls
}

export async function agentStarts($, id) {
  if (link.hears) return
  const agent_type = (await $.agent.list()).find((agent) => agent.id === id)?.type
  await standIn($, 'SubagentStart', id, { agent_type })
}
