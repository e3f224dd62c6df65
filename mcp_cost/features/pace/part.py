"""Take the relay's allowance readings, tell the model the pace, and cap its subagents."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.features.pace import pacing, survey
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View


class Pace(Part):
    def prepare(self, turn: Turn) -> None:
        if turn.at(events.SessionStart) and turn.stance != "off":
            from mcp_cost.features.pace import plan

            if survey.detects_plan(turn):
                plan.refresh(turn)

    def on_event(self, turn: Turn) -> None:
        event = turn.event
        if isinstance(event, events.SessionStart) and event.source == "compact":
            turn.memory("pace").pop("told", None)  # The summary may have dropped it.
        # Only these follow an answer from the API. At other events the figures may be hours old.
        fresh = turn.at(events.Spawn) or (isinstance(event, events.Response) and event.usage)
        if fresh and event.report and event.report.shares:
            pacing.take_readings(turn, event.report.shares)

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | None:
        if not turn.settings["pace.reserve_percent"]:
            return None
        return pacing.keep_reserve(turn)

    def on_spawn(self, turn: Turn, spawn: events.Spawn) -> None:
        pacing.cap_subagents(turn, spawn.model)

    def on_notices(self, turn: Turn) -> None:
        pacing.announce(turn)

    def windows(self, view: View) -> list[Window]:
        return survey.Survey(view).windows()

    def take_shares(self, view: View, shares: dict[str, Any]) -> None:
        pacing.take_shares(view, shares)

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
