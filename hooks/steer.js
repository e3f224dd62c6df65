// Carries out the ladder: holds a request back, or asks the user.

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
