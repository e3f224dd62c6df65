"""Put prompts, requests and side calls to the core, and act on its decision."""

from __future__ import annotations

from functools import partial

from mcp_cost.core import events, standing, wording
from mcp_cost.core.decide import ADMIT, ASK, STOP, Decision, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import LoopEnd, Prompt, Request, SideCall, Spend, ToolResults
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.line import Wait
from mcp_cost.core.room import Room
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import asking, grants, metering, notices, parts, repeats
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import estimates, gauges

# Another plugin's call may come from inside a request that we hold money for.
_PLUGIN_WAITS_MS, _PLUGIN_POLL_MS = 30_000, 250
_STILL_STOPPED = "Still stopped. Finished work is kept for when you go on."


def admit(turn: Turn) -> Estimate | None:
    """Hold money for this event's request. Returns its estimate, or None if it may not go yet."""
    state, event = turn.state, turn.event
    ticket = event.ticket if isinstance(event, Spend) else ""
    if isinstance(event, Spend) and event.answered and not asking.take_answer(turn, event):
        return None
    found, decision = _weigh(turn)
    turn.answer.headroom = decision.headroom
    # A request that may never be made must not cause a stop, a question or a wait.
    early = events.is_early(event)
    if turn.answer.measure or (early and (decision.verdict != ADMIT or decision.stop)):
        return None
    if decision.verdict in (ASK, STOP) and decision.stop:
        if firm := _beyond_lifting(turn, decision.stop, found.estimate):
            _halt(turn, firm)
        else:
            _refuse(turn, parts.explained(turn, decision.stop), decision, found)
        return None
    if decision.stop:
        _halt(turn, decision.stop)  # It does not bind, but an observer is told.
    objections = parts.ask(turn, lambda part: part.on_request(turn, found.estimate))
    if early and (objections or not state.line.lets_pass(ticket)):
        return None
    waits = [one for one in (*objections, decision.wait) if isinstance(one, Wait)]
    stops = [one for one in objections if isinstance(one, Stop)]
    if not state.can.steers:
        stops, waits = stops + [wait.otherwise for wait in waits if wait.otherwise], []
    if any(map(partial(_halt, turn), stops)) or turn.answer.refuse:
        return None
    if ticket and not isinstance(event, Prompt):  # A prompt's request does the waiting.
        if waits or not (events.is_optional(event) or state.line.lets_pass(ticket)):
            _hold_back(turn, ticket, waits[0] if waits else Wait(""))
            return None
        metering.hold(turn, ticket, found.estimate, decision.allowed)
    return found.estimate


def _weigh(turn: Turn) -> tuple[Standing, Decision]:
    state, event = turn.state, turn.event
    if not turn.stop:
        state.step.go_on()
        take_up_grants(turn)
        if state.can.remembers:
            standing.keep_totals(state, turn.now_ms, partial(gauges.recorded, turn, ""))
    estimate = estimates.of_event(turn, event)
    measurable = estimate.unsure and state.can.steers and isinstance(event, Request)
    if measurable := measurable and not turn.agent and not turn.stop:
        estimate = estimates.with_full_window(turn, estimate, event.model)
    rooms = parts.ask(turn, lambda part: part.room(turn, estimate))
    held = sum(flight.bound for flight in state.tally.flights.values())

    def weighed() -> tuple[Standing, Decision]:
        measured = gauges.measure(turn, turn.agent)
        found = Standing(turn.now_ms, measured, estimate, [Room(left, held) for left in rooms])
        return found, decide(event, state, found)

    found, decision = weighed()
    if decision.verdict != ADMIT and metering.release_the_dead(turn):
        found, decision = weighed()
    # Measuring takes time, so it is done only if a prompt of any size would not have been admitted.
    turn.answer.measure = measurable and decision.verdict != ADMIT
    return found, decision


def _beyond_lifting(turn: Turn, stop: Stop, estimate: Estimate) -> Stop | None:
    """A part's stop that would follow if this one were lifted, so that nobody is offered that."""
    if turn.stop or stop.managed:
        return None
    objections = parts.ask(turn, lambda part: part.on_request(turn, estimate))
    return next((one for one in objections if isinstance(one, Stop) and one.managed), None)


def _refuse(turn: Turn, stop: Stop, decision: Decision, found: Standing) -> None:
    event, line = turn.event, turn.state.line
    if decision.verdict == ASK and isinstance(event, Spend) and not events.is_optional(event):
        if line.question and line.question.ticket != event.ticket:
            _hold_back(turn, event.ticket, Wait(""))
            return
        declined = event.answered and event.choice == asking.STOP
        if not declined and asking.about_limit(turn, event, decision.breached, found.estimate):
            return
    _halt(turn, stop)


def _halt(turn: Turn, stop: Stop) -> bool:
    # Our own refresh heeds even a limit that is paused, or only observed.
    binds = turn.binds(managed=stop.managed) or events.is_refresh(turn.event)
    if events.is_optional(turn.event) and binds:
        turn.answer.refuse = stop.text  # The session's own work may well still fit.
        return True
    return turn.halt(stop)


def _hold_back(turn: Turn, ticket: str, wait: Wait) -> None:
    event, line = turn.event, turn.state.line
    if isinstance(event, SideCall) and events.is_optional(event):
        if turn.now_ms - (event.began_ms or 0) > _PLUGIN_WAITS_MS:
            turn.answer.refuse = "There is no room for this call within the session's limits."
        else:
            turn.answer.wait_ms = _PLUGIN_POLL_MS
        return
    is_first = line.lets_pass(ticket)
    line.join(ticket, wait.text, turn.now_ms)
    turn.answer.wait_ms = (wait if is_first else Wait("")).retry_ms
    if is_first and wait.until_ms and turn.first_time(f"wait:{wait.text[:16]}", 600_000):
        turn.log("notice", "wait", f"{wait.text}.")
        if not turn.state.can.attended:  # There is no status line to show it.
            turn.tell_user(f"{wait.text}.")


def restate_stop(turn: Turn) -> None:
    if stop := turn.stop:
        zone = turn.settings.zone
        turn.state.step.stop(wording.restated(stop, gauges.measure(turn), turn.now_ms, zone))


def take_up_grants(turn: Turn) -> None:
    for key in grants.take_up(turn):
        limit = LIMITS[key].show(turn.limit(key) or 0)
        turn.tell_user(f"At Claude's request, {key} is {limit} for this session.")


def on_request(turn: Turn, request: Request) -> None:
    state, answer = turn.state, turn.answer
    if not turn.agent:
        state.conversation.note(request.model)
    restate_stop(turn)
    admit(turn)
    if not answer.refuse:
        answer.watched_calls = parts.ask(turn, lambda part: part.watched_calls(turn) or None)
        return
    if not turn.agent:
        if turn.stop and state.can.attended and state.can.steers and not state.step.show_stop():
            answer.refuse = _STILL_STOPPED
    elif turn.stop:
        answer.refuse = wording.for_parent(turn.stop, turn.agent)
    else:
        turn.tell_user(answer.refuse)


def on_prompt(turn: Turn, prompt: Prompt) -> Estimate | None:
    state, by_user = turn.state, turn.state.is_user(prompt)
    step = state.step
    if by_user and not prompt.answered:
        step.begin(turn.now_ms)
        state.tally.new_step()
    elif step.stopped and turn.now_ms >= (step.stopped.resets_ms or turn.now_ms + 1):
        step.go_on()
    # A result that is refused is lost. It costs nothing until a request carries it.
    estimate = Estimate() if prompt.is_result and state.can.gates else admit(turn)
    if estimate is None or not notices.cold_cache(turn, prompt, estimate):
        return None
    stops = parts.ask(turn, lambda part: part.on_prompt(turn, prompt, by_user))
    if not (prompt.is_result and state.can.gates) and any(map(turn.halt, stops)):
        return None
    waiting = state.tally.pending.get("", 0) if state.can.gates else 0
    state.tally.expect("", waiting + prompt.tokens)
    notices.give(turn)
    return estimate


def on_tool_results(turn: Turn, results: ToolResults) -> None:
    turn.state.tally.expect(turn.agent, results.tokens)
    repeats.check(turn, results)
    take_up_grants(turn)
    turn.answer.refuse = None  # The request itself is refused, which shows the reason.
    notices.give(turn)


def on_loop_end(turn: Turn, _: LoopEnd) -> None:
    if turn.stop:  # Or another plugin could send the model back to work.
        turn.answer.refuse = turn.stop.text


def on_side_call(turn: Turn, call: SideCall) -> None:
    if call.asked_for and turn.stop and "loop" in turn.stop.keys:
        turn.state.step.go_on()
    admit(turn)
