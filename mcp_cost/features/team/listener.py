"""A team's budget: model spend by leased slices, and tool calls under Cycles."""

from __future__ import annotations

import time
from collections.abc import Mapping

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.team import (
    courier,
    cycles_settings,
    leaving,
    link,
    routes,
    spend_gate,
    status,
    tool_gate,
)
from mcp_cost.features.team import queries as rows
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener

# These bring no model spend, and none follows from them.
_NO_SPEND = (
    events.ToolCall,
    events.ToolFailure,
    events.Spawn,
    events.AgentStart,
    events.SettingsChange,
)


class Team(Listener):
    began_s = 0.0  # Of the event in hand: all its waiting must fit in the time that it is allowed.
    timed_out = False  # Whether that time has passed with no word from the courier.

    def prepare(self, check: Check) -> None:
        self.began_s = time.monotonic()
        waits = [spend_gate.await_slice(check, route, self.began_s) for route in _spent_from(check)]
        self.timed_out = any(waits)
        if isinstance(check.event, events.ToolCall) and cycles_settings.opted_in(check.env):
            tool_gate.reserve(check, check.event)

    def on_event(self, check: Check) -> None:
        for route in _spent_from(check):
            spend_gate.keep_account(check, route)
        if cycles_settings.opted_in(check.env):
            tool_gate.on_event(check)
            check.answer.watched_calls += ["."] * check.at(events.Request)

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        said = [
            spend_gate.judge(check, r, estimate, self.timed_out) for r in routes.for_spend(check)
        ]
        return min(filter(None, said), key=lambda one: isinstance(one, Wait), default=None)

    def judge(self, check: Check, event: events.Event) -> None:
        if not cycles_settings.opted_in(check.env):
            return
        if isinstance(event, events.ToolCall):
            tool_gate.judge(check, event)
        elif isinstance(event, events.Prompt) and check.state.is_user(event):
            tool_gate.on_human_prompt(check)

    def on_notices(self, check: Check) -> None:
        status.give_notices(check)

    def finish(self, check: Check) -> None:
        status.tell_beside_dialog(check)
        if cycles_settings.opted_in(check.env):
            tool_gate.finish(check, self.began_s)
        elif check.at(*_NO_SPEND):
            return
        for route in _spent_from(check) if check.answer.refuse else ():
            spend_gate.settle_at_stop(check, route)
        starting = isinstance(check.event, events.SessionStart) and check.event.source != "compact"
        for route in routes.every(check):
            if route.problem:
                continue
            if starting or check.at(events.SessionEnd):
                rows.retry_refused(check.db, route.id)
            if leaving.may_be_last(check, route):
                leaving.see_off(check, route, self.began_s)
            elif starting or (check.answer.refuse and link.load(check.db, route.id).stops):
                courier.start(check, route)
            else:
                courier.start_if_due(check, route)


def _spent_from(check: Check) -> list[routes.Route]:
    return [] if check.at(*_NO_SPEND) else routes.for_spend(check)


def room(check: Check, estimate: Estimate) -> int | None:
    rooms = (spend_gate.room_in(check, route) for route in routes.for_spend(check))
    return min((left for left in rooms if left is not None), default=None)


def unchecked(env: Mapping[str, str], event: events.Event) -> str:
    gated = isinstance(event, events.ToolCall) and cycles_settings.opted_in(env)
    return "Cycles could not be asked, so the call is denied." if gated else ""


LISTENER = Team()
