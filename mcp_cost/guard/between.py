"""Where the app cannot gate a request: decide at the last event before one.

Such an app reports no response either, so a loop's hold ends with the loop's next event, or
when its history's line is read. A request that must wait its turn keeps that event's hook waiting.
"""

from __future__ import annotations

import os

from mcp_cost.clock import HOUR_MS
from mcp_cost.core import events
from mcp_cost.core.decide import STOP, decide
from mcp_cost.core.limits import SPAWNS
from mcp_cost.core.step import STARTING
from mcp_cost.guard import facts, gate, handlers, metering
from mcp_cost.guard.check import Check
from mcp_cost.ledger import guards

_BLIND = "This session keeps no history and reports no response, so its spend is not counted."


def on_prompt(check: Check, prompt: events.Prompt) -> None:
    if prompt.is_own_command and check.state.is_user(prompt):
        return  # Its expansion is answered next, with no request.
    prompt.ticket = prompt.ticket or _ticket(check, check.agent)
    _release(check)
    if not handlers.on_prompt(check, prompt) and check.answer.is_final:
        _release(check)


def on_tool(check: Check, call: events.ToolCall) -> None:
    """A subagent's first request can be refused only here, before it starts."""
    handlers.on_tool(check, call)
    if call.spawn and not check.answer.deny:
        handlers.on_spawn(check, call.spawn)
        if not check.answer.deny:
            _put_next(check, STARTING + call.id, check.event.model)
            if not os.path.exists(check.state.transcript):  # No line would end the caller's hold.
                _release(check)
    elif call.searches and not check.answer.deny:
        _search(check, call)


def _search(check: Check, call: events.ToolCall) -> None:
    """No history has its request, so money is set aside until the app's total comes, at its end."""
    state, search = check.state, events.SideCall(kind=events.SEARCH, model=call.model)
    estimate = facts.of_event(check, search)
    decision = decide(search, state, facts.standing_of(check)._replace(estimate=estimate))
    if decision.verdict == STOP and decision.stop:
        check.halt(decision.stop)
        check.answer.deny, check.answer.refuse = check.answer.refuse, None  # The others may finish.
        return
    name, place = f"{_searches(check)}{call.id}", (state.root, state.session, state.project)
    guards.put_hold(check.db, guards.Hold(name, *place, estimate.likely, check.now_ms + HOUR_MS))


def on_session_end(check: Check, _: events.SessionEnd) -> None:
    for hold in guards.holds(check.db, check.now_ms):
        if hold.id.startswith(_searches(check)):
            guards.drop_hold(check.db, hold.id)


def _searches(check: Check) -> str:
    return f"external:{check.state.session}:search:"


def on_agent_start(check: Check, start: events.AgentStart) -> None:
    handlers.on_agent_start(check, start)
    step = check.state.step
    if start.of_workflow:  # Its agents are first seen here, too late to refuse just one.
        if not check.stop and (over := handlers.weigh_spawn(check, events.Spawn())):
            text = f"Stopped a workflow. {over.text}\nIt resets with your next prompt."
            check.halt(over._replace(text=text, alone=False))
        step.count_spawn(None, check.now_ms)
    for ticket, flight in check.state.tally.flights.items():
        if flight.agent.startswith(STARTING):
            step.end_agent(flight.agent)
            step.note_request(check.agent)
            flight.agent, flight.at_ms = check.agent, check.now_ms
            metering.share(check, ticket)
            return
    _put_next(check, check.agent)


def on_tool_results(check: Check, results: events.ToolResults) -> None:
    if not os.path.exists(check.state.transcript):
        check.fault("history", _BLIND)
    handlers.count_round(check, results)
    _release(check, {STARTING + call.id for call in results.calls})
    results.ticket = _ticket(check, check.agent)
    _admit(check, results)
    if not check.answer.refuse:
        handlers.give_notices(check)


def on_request(check: Check, request: events.Request) -> None:
    _release(check)
    _admit(check, request)


def _admit(check: Check, event: events.Event) -> None:
    if last := None if check.agent else facts.samples(check, "")[-1:]:
        check.state.conversation.served(extra=last[0].usage.fast)
    if not check.answer.refuse:
        gate.admit(check)
    if not check.answer.is_final:
        check.answer.again = _request(check, check.agent, event.model, event.ticket)
    elif check.answer.refuse and check.agent:
        if not check.stop:  # A parent hears only that its subagent returned no output.
            check.state.notices.keep_for_model(check.answer.refuse)
        check.state.step.end_agent(check.agent)


def on_loop_end(check: Check, end: events.LoopEnd) -> None:
    """Another plugin's Stop hook can send the model back to work, with no event in between."""
    _release(check)
    check.state.tally.expect(check.agent, 0)
    spent = (
        g.used >= g.limit
        for g in facts.measure(check)
        if g.limit is not None and g.row.unit != SPAWNS
    )
    if not check.stop and (end.sent_back or any(spent)):
        gate.admit(check)
    handlers.on_loop_end(check, end)
    handlers.on_agent_end(check, end)


def _ticket(check: Check, agent: str) -> str:
    """One that is never used again, as a killed request is booked under it."""
    return f"{check.state.session}:{agent}:{check.now_ms}"


def _request(check: Check, agent: str, model: str, ticket: str) -> events.Request:
    event = check.event
    where = {"session": event.session, "project": event.project, "transcript": event.transcript}
    request = events.Request(agent=agent, model=model, ticket=ticket, size=event.size)
    vars(request).update(where)
    return request


def _put_next(check: Check, agent: str, model: str = "") -> None:
    check.answer.again = _request(check, agent, model, _ticket(check, agent))
    check.answer.wait_ms = 0


def _release(check: Check, also: set[str] | None = None) -> None:
    unsettled, agents = facts.in_flight(check), {check.agent, *(also or ())}
    for ticket, flight in list(check.state.tally.flights.items()):
        if flight.agent in agents or ticket not in unsettled:
            metering.release(check, ticket)


HANDLERS: handlers.Handlers = {
    **handlers.HANDLERS,
    events.SessionEnd: on_session_end,
    events.Prompt: on_prompt,
    events.Request: on_request,
    events.ToolCall: on_tool,
    events.ToolResults: on_tool_results,
    events.AgentStart: on_agent_start,
    events.LoopEnd: on_loop_end,
    events.TurnEnd: on_loop_end,
}
