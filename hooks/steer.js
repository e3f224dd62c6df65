// Carries out the ladder: holds a request back, asks the user, and minds an answer that may be cut.

import { ask, link } from './pipe.js'

const HEADER = 'mcp-cost'

export const isOurDialog = (input) => input?.questions?.[0]?.header === HEADER

// Put an event to the worker until it is let through or refused: wait, ask or measure as told.
export async function gate($, event, signal) {
  const held = { now: false }
  let choice
  try {
    for (;;) {
      const answer = await ask($, { ...event, choice }, true)
      choice = undefined
      if (answer.measure) event = { ...event, prompt_tokens: await measure($) }
      else if (answer.ask) choice = await choose($, answer.ask)
      else if (answer.wait_ms === undefined) return answer
      else {
        if (!held.now) stopTheClock($, held).catch(() => {})
        await sleep($, event.ticket, answer.wait_ms, signal)
      }
      if (signal.aborted && choice === undefined) return { refuse: 'mcp-cost: Cancelled.' }
    }
  } finally {
    held.now = false
  }
}

// A hook's time limit stands still only while one of its calls on $ is in flight.
async function stopTheClock($, held) {
  held.now = true
  while (held.now) await $.process.run(['sleep', '5'])
}

function sleep($, ticket, ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      link.sleepers.delete(ticket)
      signal.removeEventListener('abort', wake)
      resolve()
      timer.cancel()
    }
    const timer = $.clock.after(ms, wake)
    link.sleepers.set(ticket, wake)
    signal.addEventListener('abort', wake)
    if (signal.aborted) wake()
  })
}

async function measure($) {
  const usage = await $.session.usage({ breakdown: 'summary' }).catch(() => {})
  return usage?.context.breakdown?.totalTokens ?? 0
}

function choose($, { text, options }) {
  return $.ui.ask(text, { options, header: HEADER }).catch(() => null)
}

// A response that may be cut. A tool runs as soon as its block has passed, so each is kept back
// until the next block, or the response's end, shows that it is whole.
export async function* capped($, ticket, stream) {
  let launched = false
  let kept = []
  let cut
  for await (const chunk of stream) {
    if (!launched && chunk.kind !== 'engine') {
      launched = true
      link.launched.push(ticket)
      await ask($, { hook_event_name: 'Launched' })
    }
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
