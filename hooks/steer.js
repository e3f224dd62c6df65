// Carries out the ladder: holds a request back, or asks the user. And follows on_error when it cannot.

import { ask, link } from './pipe.js'

const HEADER = 'mcp-cost'

export const isOurDialog = (input) => input?.questions?.[0]?.header === HEADER

let agreed = false // To go on unchecked.
let asking
let showing

// Put an event to the worker until it is let through or refused: wait, ask or measure as told.
export async function gate($, event, signal) {
  const held = { now: false }
  let dialog
  let choice
  try {
    for (;;) {
      const answer = await ask($, { ...event, choice }, true)
      choice = undefined
      event = { ...event, repeated: true }
      const fault = answer.fault ?? (answer.saved ? undefined : link.fault)
      if (fault) return spends(event) ? await unchecked($, fault) : {}
      if (answer.measure) event = { ...event, prompt_tokens: await measure($) }
      else if (answer.wait_ms === undefined) return answer
      else {
        // The worker is asked on while the dialog shows, as another terminal can answer too.
        if (answer.ask) dialog ??= choose($, answer.ask)
        if (!held.now) stopTheClock($, held).catch(() => {})
        const slept = sleep($, event.ticket, answer.wait_ms, signal)
        choice = await Promise.race(dialog ? [dialog, slept] : [slept])
        if (choice !== undefined) dialog = link.sleepers.get(event.ticket)?.()
      }
      if (signal.aborted && choice === undefined) return { refuse: 'mcp-cost: Cancelled.' }
    }
  } finally {
    held.now = false
  }
}

// A prompt is left to its request, and our own commands must still work.
const spends = (event) => /Request|SideCall/.test(event.hook_event_name) || event.command_name === 'btw'

// What on_error says. However many requests are held, a person is asked once.
export async function unchecked($, fault) {
  if (link.onError === 'allow' || (agreed && link.onError === 'ask')) return {}
  const more = '`mcp-cost doctor` says more.'
  if (link.onError === 'block')
    return { refuse: `mcp-cost: ${fault} Work is blocked because "on_error" is "block". ${more}` }
  const options = ['Stop here', 'Go on unchecked']
  const held = { now: false }
  if (asking) stopTheClock($, held).catch(() => {})
  asking ??= choose($, { text: `${fault} Go on, though your limits may not hold?`, options })
  agreed = (await asking) === options[1]
  held.now = false
  asking = undefined
  const how = 'To go on unchecked instead, set "on_error" to "allow".'
  return agreed ? {} : { refuse: `mcp-cost: Stopped, because limits cannot be checked. ${fault} ${how} ${more}` }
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

// A dialog that was answered from another terminal cannot be closed, and a second would wait behind
// it. So its answer goes to the question that is open now, which is put again if that does not fit.
function choose($, { text, options }) {
  showing ??= $.ui
    .ask(text, { options, header: HEADER })
    .catch(() => null)
    .finally(() => (showing = undefined))
  return showing
}
