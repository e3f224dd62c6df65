"""`routing.enforce`: cap the model tier of new subagents by pace mode."""

from __future__ import annotations

from mcp_cost.core.events import Event, Spawn
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener


class Crew(Listener):
    def judge(self, check: Check, event: Event) -> None:
        if isinstance(event, Spawn) and check.settings["routing.enforce"] and not check.is_quiet:
            from mcp_cost.features.crew import tier_cap

            tier_cap.apply(check, event)


LISTENER = Crew()
