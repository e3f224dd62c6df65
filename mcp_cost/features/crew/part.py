"""`routing.enforce`: cap the model tier of new subagents by pace mode."""

from __future__ import annotations

from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn


class Crew(Part):
    def on_spawn(self, turn: Turn, agent_type: str, model: str) -> None:
        if turn.settings["routing.enforce"] and turn.stance in ("enforce", "observe"):
            from mcp_cost.features.crew import tier_cap

            tier_cap.apply(turn, agent_type or "general-purpose", model)


PART = Crew()
