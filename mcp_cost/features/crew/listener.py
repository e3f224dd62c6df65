"""`routing.enforce`: cap the model tier of new subagents by pace mode."""

from __future__ import annotations

from mcp_cost.core.events import Spawn
from mcp_cost.guard.check import Check
from mcp_cost.guard.listener import Listener


class Crew(Listener):
    def on_spawn(self, check: Check, spawn: Spawn) -> None:
        if check.settings["routing.enforce"] and not check.is_quiet:
            from mcp_cost.features.crew import tier_cap

            tier_cap.apply(check, spawn)


LISTENER = Crew()
