"""Take the relay's allowance readings, tell the model the pace, and cap its subagents."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.line import Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import ALLOWANCES, ANOTHERS, Window, mode_of, tightest
from mcp_cost.features.pace import RESERVE, intake, pacing, plan, survey, words, worth
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View


class Pace(Part):
    def prepare(self, turn: Turn) -> None:
        # A subscriber can sign in to another account between two prompts.
        prompted = turn.at(events.Prompt) and turn.state.conversation.subscriber
        due = prompted or turn.at(events.SessionStart)
        if due and turn.stance != "off" and survey.detects_plan(turn):
            plan.refresh(turn)

    def on_event(self, turn: Turn) -> None:
        event = turn.event
        if isinstance(event, events.SessionStart) and event.source == "compact":
            turn.memory("pace").pop("told", None)  # The summary may have dropped it.
        intake.follow_login(turn)
        if event.report:
            intake.take_report(turn, event.report)

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | Wait | None:
        if not turn.settings[RESERVE]:
            return None
        return pacing.keep_reserve(turn)

    def on_spawn(self, turn: Turn, spawn: events.Spawn) -> None:
        pacing.cap_subagents(turn, spawn.model)

    def on_notices(self, turn: Turn) -> None:
        pacing.announce(turn)

    def explain(self, view: View, stop: Stop) -> str:
        from mcp_cost.features.pace import step_share

        return step_share.why_dollars_apply(view, stop)

    def windows(self, view: View) -> list[Window]:
        return survey.Survey(view).windows()

    def week_worth(self, view: View) -> int | None:
        return worth.of_week(view)

    def take_shares(self, view: View, shares: dict[str, Any]) -> None:
        intake.take_shares(view, shares)

    def describe(self, view: View) -> dict[str, Any]:
        from mcp_cost.features.pace.current import current_pace

        found = current_pace(view)
        brief = ("mode", "signal_quality", "governing_window", "max_subagents", "outlook")
        return {"pace": {field: found[field] for field in brief}}

    def opening_lines(self, view: View) -> list[str]:
        from mcp_cost.features.pace.current import standing_lines

        return standing_lines(view)

    def status_lines(self, view: View) -> list[str]:
        found = survey.Survey(view)
        window = tightest([*found.allowance(), *found.dollars()])
        if window and window.key in ALLOWANCES:  # Its figures open the page.
            return [] if window.doubt == ANOTHERS else [f"Pace is {mode_of(window)}."]
        return [words.headline(view, mode_of(window), window)] if window else []


PART = Pace()
