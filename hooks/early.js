// Claude Code takes some milliseconds to get from a round of tools to its next request. So the
// worker is asked about that request meanwhile. It holds money only if it would go out untouched.

import { FRESH_MS, ask, link } from './pipe.js'

let model // That of the main loop's last request.
let asked

export function askEarly($, request) {
  if (!model || !link.live) return
  const answering = ask($, { hook_event_name: 'Request', ...request, model, early: true }, true)
  asked = answering.then((answer) => ({ request, answer, atMs: Date.now() }))
}

// The early answer, if it is the one that the worker would give now.
export async function claimEarly(step) {
  if (step.agentId) return
  const [early, isSameModel] = [await asked, step.model === model]
  asked = undefined
  model = step.model
  if (!early || !isSameModel || link.unclaimed !== early.request.ticket) return
  if (Math.abs(Date.now() - early.atMs) > FRESH_MS) return
  link.unclaimed = undefined
  return early
}
