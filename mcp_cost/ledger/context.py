"""How full the main loop's context window is."""

from __future__ import annotations

from mcp_cost.hints import NamedTuple
from mcp_cost.ledger.view import View
from mcp_cost.store import charges, sessions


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
    window = view.settings["context.limit"]
    if not window:
        window = state.conversation.context_window or view.prices.window(model)
        if tokens and tokens > window:
            window = 1_000_000  # A transcript does not say that `[1m]` was asked for.
    return ContextUse(tokens, int(window))
