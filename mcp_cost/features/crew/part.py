"""`routing.enforce`: cap the model tier of new subagents by pace mode."""

from __future__ import annotations

from mcp_cost.core.events import Spawn
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn


class Crew(Part):
    def on_spawn(self, turn: Turn, spawn: Spawn) -> None:
        if turn.settings["routing.enforce"] and not turn.is_quiet:
            from mcp_cost.features.crew import tier_cap

            tier_cap.apply(turn, spawn)


PART = Crew()
