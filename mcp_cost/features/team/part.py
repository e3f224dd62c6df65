"""A team's budget: model spend by leased slices, and tool calls under Cycles."""

from __future__ import annotations

import time

from mcp_cost.core.decide import Estimate, Stop
from mcp_cost.features.team import courier, cycles_settings, routes
from mcp_cost.features.team import queries as rows
from mcp_cost.guard.part import Finding, Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View

# These bring no model spend, and none follows from them.
_NO_SPEND = ("PreToolUse", "PostToolUseFailure", "Spawn", "SubagentStart", "ConfigChange")


class Team(Part):
    began_s = 0.0  # Of the event in hand: all its waiting must fit in the time that it is allowed.

    def prepare(self, turn: Turn) -> None:
        self.began_s = time.monotonic()
        for route in _spent_from(turn):
            from mcp_cost.features.team import spend_gate

            spend_gate.await_slice(turn, route, self.began_s)
        if turn.name == "PreToolUse" and cycles_settings.opted_in(turn.env):
            from mcp_cost.features.team import tool_gate

            tool_gate.reserve(turn)

    def on_event(self, turn: Turn) -> None:
        for route in _spent_from(turn):
            from mcp_cost.features.team import spend_gate

            spend_gate.keep_account(turn, route)
        if cycles_settings.opted_in(turn.env):
            from mcp_cost.features.team import tool_gate

            tool_gate.on_event(turn)

    def on_prompt(self, turn: Turn, human: bool) -> None:
        if human and cycles_settings.opted_in(turn.env):
            from mcp_cost.features.team import tool_gate

            tool_gate.on_human_prompt(turn)

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | None:
        from mcp_cost.features.team import spend_gate

        stops = (spend_gate.judge(turn, route, estimate) for route in routes.for_spend(turn))
        return next(filter(None, stops), None)

    def on_tool(self, turn: Turn) -> None:
        if cycles_settings.opted_in(turn.env):
            from mcp_cost.features.team import tool_gate

            tool_gate.judge(turn)

    def on_notices(self, turn: Turn) -> None:
        from mcp_cost.features.team import status

        status.give_notices(turn)

    def finish(self, turn: Turn) -> None:
        if cycles_settings.opted_in(turn.env):
            from mcp_cost.features.team import tool_gate

            tool_gate.finish(turn, self.began_s)
        elif turn.name in _NO_SPEND:
            return
        for route in _spent_from(turn) if turn.answer.refuse else ():
            from mcp_cost.features.team import spend_gate

            spend_gate.settle_at_stop(turn, route)
        starting = turn.name == "SessionStart" and turn.text("source") != "compact"
        for route in routes.every(turn):
            if route.problem:
                continue
            if starting or turn.name == "SessionEnd":
                rows.retry_refused(turn.db, route.id)
                courier.start(turn, route)
            else:
                courier.start_if_due(turn, route)

    def describe(self, view: View) -> dict[str, Any]:
        from mcp_cost.features.team import status

        return status.describe(view)

    def status_lines(self, view: View) -> list[str]:
        from mcp_cost.features.team import status

        return status.lines(view)

    def diagnose(self, view: View) -> list[Finding]:
        from mcp_cost.features.team import status

        return list(status.diagnose(view))


def _spent_from(turn: Turn) -> list[routes.Route]:
    return [] if turn.name in _NO_SPEND else routes.for_spend(turn)


PART = Team()
