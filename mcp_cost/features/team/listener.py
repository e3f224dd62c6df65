"""A team's budget: model spend by leased slices, and tool calls under Cycles."""

from __future__ import annotations

import time
from collections.abc import Mapping

from mcp_cost import __version__
from mcp_cost.clock import HOUR_MS
from mcp_cost.core import binding, events, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.team import background, budgets, model_spend, outbox, status, tool_calls
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.features.team.cycles_settings import opted_in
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
    timed_out = False  # Whether that time has passed with no word from the server.

    def prepare(self, check: Check) -> None:
        self.began_s = time.monotonic()
        waits = [model_spend.await_slice(check, one, self.began_s) for one in _spent_from(check)]
        self.timed_out = any(waits)
        if isinstance(check.event, events.ToolCall) and tool_calls.are_charged(check):
            tool_calls.reserve(check, check.event)

    def on_event(self, check: Check) -> None:
        for budget in _spent_from(check):
            books.keep(check, budget)
            if budget.url and check.at(events.Prompt, events.Request):
                _check_in(check, budget)
        if tool_calls.are_charged(check):
            tool_calls.on_event(check)
            check.answer.watched_calls += ["."] * check.at(events.Request)

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        if tool_calls.are_charged(check):
            tool_calls.on_request(check)
        said = [
            model_spend.unusable(budget)
            if budget.problem
            else model_spend.judge(check, budget, estimate, self.timed_out)
            for budget in budgets.for_spend(check)
            if books.is_billed(check)
        ]
        return min(filter(None, said), key=lambda one: isinstance(one, Wait), default=None)

    def judge(self, check: Check, event: events.Event) -> None:
        if not tool_calls.are_charged(check):
            return
        if isinstance(event, events.ToolCall):
            tool_calls.judge(check, event)
        elif isinstance(event, events.Prompt) and check.state.is_user(event):
            tool_calls.on_human_prompt(check)

    def on_notices(self, check: Check) -> None:
        status.give_notices(check)

    def finish(self, check: Check) -> None:
        status.tell_beside_dialog(check)
        if tool_calls.are_charged(check):
            tool_calls.finish(check, self.began_s)
        elif check.at(*_NO_SPEND):
            return
        for budget in _spent_from(check) if check.answer.refuse else ():
            books.settle_at_stop(check, budget)
        starting = isinstance(check.event, events.SessionStart) and check.event.source != "compact"
        for budget in budgets.every(check):
            if budget.problem:
                continue
            if starting or check.at(events.SessionEnd):
                outbox.retry_refused(check.db, budget.id)
            if books.may_be_last(check, budget):
                books.send_last_charges(check, budget, self.began_s)
            elif starting:
                background.start(check, budget)
            else:
                background.start_if_due(check, budget)


def _spent_from(check: Check) -> list[SharedBudget]:
    found = [] if check.at(*_NO_SPEND) else budgets.for_spend(check)
    return [budget for budget in found if not budget.problem]


def _check_in(check: Check, budget: SharedBudget) -> None:
    """For `team members`. It says what holds on this machine, and nothing of the work."""
    state, settings = check.state, check.settings
    guarded = wording.how_held(state.can, worst_case=settings["worst_case"])
    if binding.on_error(state, check.now_ms, managed=True) == binding.ALLOW:
        guarded += "; it goes on after a fault"
    about = (state.app, __version__, guarded, settings.source("team.budget") == "managed")
    if check.first_time(f"seen:{guarded}", HOUR_MS):
        outbox.note(check.db, budget.id, f"seen-{state.app}", "seen", *about)


def room(check: Check, estimate: Estimate) -> int | None:
    usable = (b for b in budgets.for_spend(check) if not b.problem and books.is_billed(check))
    rooms = (model_spend.room_in(check, budget) for budget in usable)
    return min((left for left in rooms if left is not None), default=None)


def unchecked(env: Mapping[str, str], event: events.Event) -> str:
    gated = isinstance(event, events.ToolCall) and opted_in(env)
    return "Cycles could not be asked, so the call is denied." if gated else ""


LISTENER = Team()
