"""How full the main loop's context is, against the size at which it will be compacted."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, sessions


class ContextUse(NamedTuple):
    tokens: int | None  # None before the first response, and after a compaction until the next.
    window: int

    @property
    def percent(self) -> float | None:
        return None if self.tokens is None else 100 * self.tokens / self.window


def context_use(view: View) -> ContextUse:
    state = view.state
    tokens, model = state.conversation.context_tokens, state.conversation.model
    if not (state.can.gates and state.tally.run):
        last = charges.latest(view.db, state.session, "", 1)
        live = last and last[0].at_ms > sessions.compacted_ms(view.db, state.session)
        tokens, model = last[0].context if live else None, model or (last[0].model if last else "")
    return ContextUse(tokens, context_size(view, tokens, view.prices.window(model)))


def context_size(view: View, tokens: int | None, models_own: int) -> int:
    conversation = view.state.conversation
    if limit := view.settings["context.limit"]:
        return int(limit)
    window = conversation.context_window or models_own
    if tokens and tokens > window:
        window = 1_000_000  # A transcript does not say that `[1m]` was asked for.
    if conversation.compacts_at:
        return min(window, conversation.compacts_at)
    asked = view.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "").strip()[:9]
    return int(asked) if asked.isdecimal() and (tokens or 0) < int(asked) < window else window
