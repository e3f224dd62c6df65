"""Take the relay's allowance readings, tell the model the pace, and cap its subagents."""

from __future__ import annotations

from mcp_cost.core.decide import Estimate, Stop
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View


class Pace(Part):
    """Each method imports what it needs, so that the other events do not pay for it."""

    def prepare(self, turn: Turn) -> None:
        if turn.name == "SessionStart" and turn.stance != "off":
            from mcp_cost.features.pace import plan, survey

            if survey.detects_plan(turn):
                plan.refresh(turn)

    def on_event(self, turn: Turn) -> None:
        if turn.name == "SessionStart" and turn.text("source") == "compact":
            turn.memory("pace").pop("told", None)  # The summary may have dropped it.
        # Only these follow an answer from the API. At other events the figures may be hours old.
        fresh = turn.name == "Spawn" or (turn.name == "Response" and turn.mapping("response"))
        if fresh and (windows := turn.mapping("session_usage").get("rateLimits")):
            from mcp_cost.features.pace import pacing

            pacing.take_readings(turn, windows)

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | None:
        if not turn.settings["pace.reserve_percent"]:
            return None
        from mcp_cost.features.pace import pacing

        return pacing.keep_reserve(turn)

    def on_spawn(self, turn: Turn, agent_type: str, model: str) -> None:
        from mcp_cost.features.pace import pacing

        pacing.cap_subagents(turn, model)

    def on_notices(self, turn: Turn) -> None:
        from mcp_cost.features.pace import pacing

        pacing.announce(turn)

    def describe(self, view: View) -> dict[str, Any]:
        from mcp_cost.features.pace.current import current_pace

        found = current_pace(view)
        brief = ("mode", "signal_quality", "governing_window", "max_subagents")
        return {"pace": {field: found[field] for field in brief}}

    def status_lines(self, view: View) -> list[str]:
        from mcp_cost.features.pace.current import current_pace

        found = current_pace(view)
        return [found["summary"]] if found["governing_window"] else []


PART = Pace()
