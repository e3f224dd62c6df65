"""A team's budget: model spend by leased slices, and tool calls under Cycles."""

from __future__ import annotations

import time
from collections.abc import Mapping

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.line import Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.features.team import (
    courier,
    cycles_settings,
    leaving,
    link,
    routes,
    spend_gate,
    standing,
    status,
    tool_gate,
)
from mcp_cost.features.team import queries as rows
from mcp_cost.guard.part import Finding, Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View

# These bring no model spend, and none follows from them.
_NO_SPEND = (
    events.ToolCall,
    events.ToolFailure,
    events.Spawn,
    events.AgentStart,
    events.SettingsChange,
)


class Team(Part):
    began_s = 0.0  # Of the event in hand: all its waiting must fit in the time that it is allowed.
    timed_out = False  # Whether that time has passed with no word from the courier.

    def prepare(self, turn: Turn) -> None:
        self.began_s = time.monotonic()
        waits = [spend_gate.await_slice(turn, route, self.began_s) for route in _spent_from(turn)]
        self.timed_out = any(waits)
        if isinstance(turn.event, events.ToolCall) and cycles_settings.opted_in(turn.env):
            tool_gate.reserve(turn, turn.event)

    def on_event(self, turn: Turn) -> None:
        for route in _spent_from(turn):
            spend_gate.keep_account(turn, route)
        if cycles_settings.opted_in(turn.env):
            tool_gate.on_event(turn)

    def on_prompt(self, turn: Turn, prompt: events.Prompt, by_user: bool) -> None:
        if by_user and cycles_settings.opted_in(turn.env):
            tool_gate.on_human_prompt(turn)

    def room(self, turn: Turn, estimate: Estimate) -> int | None:
        rooms = (spend_gate.room_in(turn, route) for route in routes.for_spend(turn))
        return min((left for left in rooms if left is not None), default=None)

    def on_request(self, turn: Turn, estimate: Estimate) -> Stop | Wait | None:
        said = [spend_gate.judge(turn, r, estimate, self.timed_out) for r in routes.for_spend(turn)]
        return min(filter(None, said), key=lambda one: isinstance(one, Wait), default=None)

    def on_tool(self, turn: Turn, call: events.ToolCall) -> None:
        if cycles_settings.opted_in(turn.env):
            tool_gate.judge(turn, call)

    def watched_calls(self, view: View) -> str:
        return "." if cycles_settings.opted_in(view.env) else ""

    def on_notices(self, turn: Turn) -> None:
        status.give_notices(turn)

    def finish(self, turn: Turn) -> None:
        status.tell_beside_dialog(turn)
        if cycles_settings.opted_in(turn.env):
            tool_gate.finish(turn, self.began_s)
        elif turn.at(*_NO_SPEND):
            return
        for route in _spent_from(turn) if turn.answer.refuse else ():
            spend_gate.settle_at_stop(turn, route)
        starting = isinstance(turn.event, events.SessionStart) and turn.event.source != "compact"
        for route in routes.every(turn):
            if route.problem:
                continue
            if starting or turn.at(events.SessionEnd):
                rows.retry_refused(turn.db, route.id)
            if leaving.may_be_last(turn, route):
                leaving.see_off(turn, route, self.began_s)
            elif starting or (turn.answer.refuse and link.load(turn.db, route.id).stops):
                courier.start(turn, route)
            else:
                courier.start_if_due(turn, route)

    def on_failure(self, env: Mapping[str, str], event: events.Event) -> str:
        gated = isinstance(event, events.ToolCall) and cycles_settings.opted_in(env)
        return "Cycles could not be asked, so the call is denied." if gated else ""

    def windows(self, view: View) -> list[Window]:
        return standing.windows(view)

    def describe(self, view: View) -> dict[str, Any]:
        return status.describe(view)

    def status_lines(self, view: View) -> list[str]:
        return status.lines(view)

    def diagnose(self, view: View) -> list[Finding]:
        return list(status.diagnose(view))


def _spent_from(turn: Turn) -> list[routes.Route]:
    return [] if turn.at(*_NO_SPEND) else routes.for_spend(turn)


PART = Team()
