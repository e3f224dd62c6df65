"""Carry the options into a running session. With both off, nothing more is imported."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.step import Stop
from mcp_cost.features.save import CACHE, COMPACT_AT, WINDOW_MARGIN
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp_cost.features.save.keeper import Keeper

_LIFETIME, _WINDOW = "CLAUDE_CODE_PROMPT_CACHE_TTL", "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_LIFETIME_SWITCHES = ("FORCE_PROMPT_CACHING_5M", "ENABLE_PROMPT_CACHING_1H")


class Save(Part):
    plan: dict[str, Any] | None = None  # Worked out before the event in hand took the lock.

    def prepare(self, turn: Turn) -> None:
        self.plan = _keeper(turn).new_plan() if _option(turn, CACHE) else None

    def on_event(self, turn: Turn) -> None:
        conversation = turn.state.conversation
        if self.plan:
            turn.memory("save").update(self.plan)
        point = None if _users_own(turn, _WINDOW) else _option(turn, COMPACT_AT)
        conversation.compact_within(point and int(point) + WINDOW_MARGIN)
        if _option(turn, CACHE) or conversation.cache_lifetime:
            if any(_users_own(turn, name) for name in (_LIFETIME, *_LIFETIME_SWITCHES)):
                conversation.cache_for(None)
            elif turn.at(events.Prompt, events.Request) and not turn.agent:
                _keeper(turn).choose_lifetime()
        if events.is_refresh(turn.event):
            _keeper(turn).note_refresh()

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | None:
        if events.is_refresh(turn.event) and not _keeper(turn).wants_refresh():
            return Stop((CACHE,), "No refresh is due.", alone=True)
        return None

    def finish(self, turn: Turn) -> None:
        if _option(turn, CACHE):
            turn.answer.refresh_at_ms = _keeper(turn).next_try_ms()


def _option(turn: Turn, key: str) -> Any:
    return turn.settings[key] if turn.state.can.steers and turn.stance != "off" else None


def _keeper(turn: Turn) -> Keeper:
    from mcp_cost.features.save.keeper import Keeper

    return Keeper(turn, is_on=bool(_option(turn, CACHE)))


def _users_own(turn: Turn, variable: str) -> bool:
    """MCP_COST_CHOSEN lists the values that a relay has set, here or in a parent session."""
    return turn.env.get(variable, "") not in ("", *turn.env.get("MCP_COST_CHOSEN", "").split(","))


PART = Save()
