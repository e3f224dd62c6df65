"""Take the relay's allowance readings, tell the model the pace, and cap its subagents."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.pace import RESERVE, intake, pacing, plan, survey
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener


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

    def judge(self, check: Check, event: events.Event) -> None:
        if isinstance(event, events.Spawn):
            pacing.cap_subagents(check, event.model)

    def on_notices(self, check: Check) -> None:
        pacing.announce(check)


LISTENER = Pace()
