"""Take the relay's allowance readings, tell the model the pace, and cap its subagents."""

from __future__ import annotations

from typing import Any

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import ALLOWANCES, ANOTHERS, Window, mode_of, tightest
from mcp_cost.features.pace import RESERVE, intake, pacing, plan, survey, words, worth
from mcp_cost.guard.check import Check
from mcp_cost.guard.listener import Listener
from mcp_cost.guard.view import View


class Pace(Listener):
    def prepare(self, check: Check) -> None:
        # A subscriber can sign in to another account between two prompts.
        prompted = check.at(events.Prompt) and check.state.conversation.subscriber
        due = prompted or check.at(events.SessionStart)
        if due and check.mode != "off" and survey.detects_plan(check):
            plan.refresh(check)

    def on_event(self, check: Check) -> None:
        event = check.event
        if isinstance(event, events.SessionStart) and event.source == "compact":
            check.memory("pace").pop("told", None)  # The summary may have dropped it.
        intake.follow_login(check)
        if event.report:
            intake.take_report(check, event.report)

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        if not check.settings[RESERVE]:
            return None
        return pacing.keep_reserve(check)

    def on_spawn(self, check: Check, spawn: events.Spawn) -> None:
        pacing.cap_subagents(check, spawn.model)

    def on_notices(self, check: Check) -> None:
        pacing.announce(check)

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


LISTENER = Pace()
