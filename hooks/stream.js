// Passes a response on, chunk by chunk.

import { ask, link } from './pipe.js'

// Once a request has been sent, another's cap cannot reach it. The next event says so, unless
// the cap must be taken off or a request is waiting for that.
function noteLaunch($, ticket) {
  let launched = false
  return (chunk) => {
    if (launched || chunk.kind === 'engine') return
    launched = true
    link.launched.push(ticket)
    if (link.cap !== undefined || link.sleepers.size) return ask($, { hook_event_name: 'Launched' }).catch(() => {})
  }
}

// Each chunk comes from Claude Code's thread and goes back to it, so the next is fetched meanwhile.
// Only the next: waiting for one that was queued behind another counts against the hook's time.
export async function* untouched($, ticket, stream) {
  const sent = noteLaunch($, ticket)
  let coming = stream.next()
  for (;;) {
    const { done, value } = await coming
    if (done) return value
    sent(value)
    coming = stream.next()
    coming.catch(() => {}) // It is thrown above, in its turn.
    yield value
  }
}

// A response that may be cut. A tool runs as soon as its block has passed, so each is kept back
// until the next block, or the response's end, shows that it is whole.
export async function* capped($, ticket, stream) {
  const sent = noteLaunch($, ticket)
  let kept = []
  let cut
  for await (const chunk of stream) {
    await sent(chunk)
    if (kept.length && (chunk.kind === 'engine' || chunk.kind === 'input')) {
      kept.push(chunk)
      continue
    }
    if (chunk.stopReason === 'max_tokens') cut = kept[0]?.id
    yield* cut ? kept.filter(({ kind }) => kind === 'engine') : kept
    kept = chunk.kind === 'tool' ? [chunk] : []
    if (!kept.length) yield chunk
  }
  yield* kept
  const result = await stream.result
  return cut ? { ...result, toolUses: result.toolUses.filter(({ id }) => id !== cut) } : result
}
