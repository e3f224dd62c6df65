"""Carry the options into a running session. With both off, nothing more is imported."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.step import Stop
from mcp_cost.features.save import CACHE, COMPACT_AT, WINDOW_MARGIN
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener

if TYPE_CHECKING:
    from mcp_cost.features.save.keeper import Keeper

_LIFETIME, _WINDOW = "CLAUDE_CODE_PROMPT_CACHE_TTL", "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_LIFETIME_SWITCHES = ("FORCE_PROMPT_CACHING_5M", "ENABLE_PROMPT_CACHING_1H")


class Save(Listener):
    plan: dict[str, Any] | None = None  # Worked out before the event in hand took the lock.

    def prepare(self, check: Check) -> None:
        self.plan = _keeper(check).new_plan() if _option(check, CACHE) else None

    def on_event(self, check: Check) -> None:
        conversation = check.state.conversation
        if self.plan:
            check.memory("save").update(self.plan)
        point = None if _users_own(check, _WINDOW) else _option(check, COMPACT_AT)
        conversation.compact_within(point and int(point) + WINDOW_MARGIN)
        if _option(check, CACHE) or conversation.cache_lifetime:
            if any(_users_own(check, name) for name in (_LIFETIME, *_LIFETIME_SWITCHES)):
                conversation.cache_for(None)
            elif check.at(events.Prompt, events.Request) and not check.agent:
                _keeper(check).choose_lifetime()
        if events.is_refresh(check.event):
            _keeper(check).note_refresh()

    def on_request(self, check: Check, estimate: Estimate) -> Stop | None:
        if events.is_refresh(check.event) and not _keeper(check).wants_refresh():
            return Stop((CACHE,), "No refresh is due.", alone=True)
        return None

    def finish(self, check: Check) -> None:
        if _option(check, CACHE):
            check.answer.refresh_at_ms = _keeper(check).next_try_ms()


def _option(check: Check, key: str) -> Any:
    return check.settings[key] if check.state.can.holds and check.mode != "off" else None


def _keeper(check: Check) -> Keeper:
    from mcp_cost.features.save.keeper import Keeper

    return Keeper(check, is_on=bool(_option(check, CACHE)))


def _users_own(check: Check, variable: str) -> bool:
    """MCP_COST_CHOSEN lists the values that a relay has set, here or in a parent session."""
    return check.env.get(variable, "") not in ("", *check.env.get("MCP_COST_CHOSEN", "").split(","))


LISTENER = Save()
