// Carries out the `save` options: the worker says when to refresh the cache, and what to choose.

import { ask, link } from './pipe.js'

// The refresh holds money, and holds back capped requests, for as long as it is out.
const REFRESH = { from: {}, prompt: '.', maxTokens: 1, timeoutMs: 30000 }

let dueMs
let alarm // { atMs, timer }
let chosen // MCP_COST_CHOSEN: which values are ours, for a later worker, relay or nested run.

export async function keep($, answer) {
  dueMs = answer.refresh_at_ms
  arm($)
  if (answer.chosen) await choose($, answer.chosen).catch(() => {}) // A policy may forbid it.
}

// Every request moves the moment later, and every timer is a round trip. So one is left to ring.
function arm($) {
  if (dueMs === undefined || alarm?.atMs <= dueMs) return
  alarm?.timer.cancel()
  const timer = $.clock.after(Math.max(0, dueMs - Date.now()), () => {
    alarm = undefined
    if (dueMs <= Date.now()) refresh($).catch(() => {})
    else arm($)
  })
  alarm = { atMs: dueMs, timer }
}

async function refresh($) {
  const began_ms = Date.now()
  const ticket = `live:${Math.random().toString(36).slice(2)}:${began_ms}`
  const call = { ticket, began_ms, kind: 'refresh', model: await $.session.model() }
  if (!link.live) return
  const size = { continues: true, max_tokens: REFRESH.maxTokens }
  const { held, refuse } = await ask($, { hook_event_name: 'SideCall', ...call, ...size }, true)
  if (!held) return
  const result = refuse ? undefined : await $.model.complete(REFRESH).catch(() => {})
  if (link.live) await ask($, { hook_event_name: 'Response', ...call, response: result?.usage }, true)
}

// Claude Code wants each variable named by a literal. Only a value of ours is ever taken away.
async function choose($, { lifetime, window }) {
  chosen ??= (await $.env.get('MCP_COST_CHOSEN')) ?? ','
  const wanted = [lifetime, window].join()
  if (wanted === chosen) return
  const isOurs = (value) => chosen.split(',').includes(value)
  if (lifetime || isOurs(await $.env.get('CLAUDE_CODE_PROMPT_CACHE_TTL')))
    await $.env.set('CLAUDE_CODE_PROMPT_CACHE_TTL', lifetime ?? undefined)
  if (window || isOurs(await $.env.get('CLAUDE_CODE_AUTO_COMPACT_WINDOW')))
    await $.env.set('CLAUDE_CODE_AUTO_COMPACT_WINDOW', window?.toString())
  await $.env.set('MCP_COST_CHOSEN', (chosen = wanted))
}
