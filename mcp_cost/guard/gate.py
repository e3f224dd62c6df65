"""Put prompts, requests and side calls to the core, and act on its decision."""

from __future__ import annotations

from functools import partial

from mcp_cost.core import events, standing, wording
from mcp_cost.core.decide import ADMIT, ASK, STOP, Decision, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import LoopEnd, Prompt, Request, SideCall, Spend, ToolResults
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.queue import Wait
from mcp_cost.core.room import Room
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import asking, facts, listeners, metering, notices, repeats
from mcp_cost.guard.check import Check

# Another plugin's call may come from inside a request that we hold money for.
_PLUGIN_WAITS_MS, _PLUGIN_POLL_MS = 30_000, 250
_STILL_STOPPED = "Still stopped. Finished work is kept for when you go on."


def admit(check: Check) -> Estimate | None:
    """Hold money for this event's request. Returns its estimate, or None if it may not go yet."""
    state, event = check.state, check.event
    ticket = event.ticket if isinstance(event, Spend) else ""
    if isinstance(event, Spend) and event.answered and not asking.take_answer(check, event):
        return None
    found, decision = _weigh(check)
    check.answer.headroom = decision.headroom
    # A request that may never be made must not cause a stop, a question or a wait.
    early = events.is_early(event)
    if check.answer.measure or (early and (decision.verdict != ADMIT or decision.stop)):
        return None
    if decision.verdict in (ASK, STOP) and decision.stop:
        if firm := _beyond_lifting(check, decision.stop, found.estimate):
            _halt(check, firm)
        else:
            _refuse(check, _explained(check, decision.stop), decision, found)
        return None
    if decision.stop:
        _halt(check, decision.stop)  # It does not bind, but an observer is told.
    objections = listeners.ask(check, lambda listener: listener.on_request(check, found.estimate))
    if early and (objections or not state.queue.lets_pass(ticket)):
        return None
    waits = [one for one in (*objections, decision.wait) if isinstance(one, Wait)]
    stops = [one for one in objections if isinstance(one, Stop)]
    if not state.can.steers:
        stops, waits = stops + [wait.otherwise for wait in waits if wait.otherwise], []
    if any(map(partial(_halt, check), stops)) or check.answer.refuse:
        return None
    if ticket and not isinstance(event, Prompt):  # A prompt's request does the waiting.
        if waits or not (events.is_optional(event) or state.queue.lets_pass(ticket)):
            _hold_back(check, ticket, waits[0] if waits else Wait(""))
            return None
        metering.hold(check, ticket, found.estimate, decision.allowed)
    return found.estimate


def _weigh(check: Check) -> tuple[Standing, Decision]:
    state, event = check.state, check.event
    if not check.stop:
        state.step.go_on()
        take_up_grants(check)
        if state.can.remembers:
            standing.keep_totals(state, check.now_ms, partial(facts.recorded, check, ""))
    estimate = facts.of_event(check, event)
    measurable = estimate.unsure and state.can.steers and isinstance(event, Request)
    if measurable := measurable and not check.agent and not check.stop:
        estimate = facts.with_full_window(check, estimate, event.model)
    rooms = listeners.gather("room", check, estimate)
    held = sum(flight.bound for flight in state.tally.flights.values())

    def weighed() -> tuple[Standing, Decision]:
        measured = facts.measure(check, check.agent)
        found = Standing(check.now_ms, measured, estimate, [Room(left, held) for left in rooms])
        return found, decide(event, state, found)

    found, decision = weighed()
    if decision.verdict != ADMIT and metering.release_the_dead(check):
        found, decision = weighed()
    # Measuring takes time, so it is done only if a prompt of any size would not have been admitted.
    check.answer.measure = measurable and decision.verdict != ADMIT
    return found, decision


def _beyond_lifting(check: Check, stop: Stop, estimate: Estimate) -> Stop | None:
    """A part's stop that would follow if this one were lifted, so that nobody is offered that."""
    if check.stop or stop.managed:
        return None
    objections = listeners.ask(check, lambda listener: listener.on_request(check, estimate))
    return next((one for one in objections if isinstance(one, Stop) and one.managed), None)


def _explained(check: Check, stop: Stop) -> Stop:
    more = [] if stop == check.state.step.stopped else listeners.gather("explain", check, stop)
    return stop._replace(text="\n".join([stop.text, *filter(None, more)]))


def _refuse(check: Check, stop: Stop, decision: Decision, found: Standing) -> None:
    event, line = check.event, check.state.queue
    if decision.verdict == ASK and isinstance(event, Spend) and not events.is_optional(event):
        if line.question and line.question.ticket != event.ticket:
            _hold_back(check, event.ticket, Wait(""))
            return
        declined = event.answered and event.choice == asking.STOP
        if not declined and asking.about_limit(check, event, decision.breached, found.estimate):
            return
    _halt(check, stop)


def _halt(check: Check, stop: Stop) -> bool:
    # Our own refresh heeds even a limit that is paused, or only observed.
    binds = check.binds(managed=stop.managed) or events.is_refresh(check.event)
    if events.is_optional(check.event) and binds:
        check.answer.refuse = stop.text  # The session's own work may well still fit.
        return True
    return check.halt(stop)


def _hold_back(check: Check, ticket: str, wait: Wait) -> None:
    event, line = check.event, check.state.queue
    if isinstance(event, SideCall) and events.is_optional(event):
        if check.now_ms - (event.began_ms or 0) > _PLUGIN_WAITS_MS:
            check.answer.refuse = "There is no room for this call within the session's limits."
        else:
            check.answer.wait_ms = _PLUGIN_POLL_MS
        return
    is_first = line.lets_pass(ticket)
    line.join(ticket, wait.text, check.now_ms)
    check.answer.wait_ms = (wait if is_first else Wait("")).retry_ms
    if is_first and wait.until_ms and check.first_time(f"wait:{wait.text[:16]}", 600_000):
        check.log("notice", "wait", f"{wait.text}.")
        if not check.state.can.attended:  # There is no status line to show it.
            check.tell_user(f"{wait.text}.")


def restate_stop(check: Check) -> None:
    if stop := check.stop:
        zone = check.settings.zone
        check.state.step.stop(wording.restated(stop, facts.measure(check), check.now_ms, zone))


def take_up_grants(check: Check) -> None:
    for key in asking.take_up(check):
        limit = LIMITS[key].show(check.limit(key) or 0)
        check.tell_user(f"At Claude's request, {key} is {limit} for this session.")


def on_request(check: Check, request: Request) -> None:
    state, answer = check.state, check.answer
    if not check.agent:
        state.conversation.note(request.model)
    restate_stop(check)
    admit(check)
    if not answer.refuse:
        return
    if not check.agent:
        if check.stop and state.can.attended and state.can.steers and not state.step.show_stop():
            answer.refuse = _STILL_STOPPED
    elif check.stop:
        answer.refuse = wording.for_parent(check.stop, check.agent)
    else:
        check.tell_user(answer.refuse)


def on_prompt(check: Check, prompt: Prompt) -> Estimate | None:
    state, by_user = check.state, check.state.is_user(prompt)
    step = state.step
    if by_user and not prompt.answered:
        step.begin(check.now_ms)
        state.tally.new_step()
    elif step.stopped and check.now_ms >= (step.stopped.resets_ms or check.now_ms + 1):
        step.go_on()
    # A result that is refused is lost. It costs nothing until a request carries it.
    estimate = Estimate() if prompt.is_result and state.can.gates else admit(check)
    if estimate is None or not notices.cold_cache(check, prompt, estimate):
        return None
    stops = listeners.ask(check, lambda listener: listener.judge(check, prompt))
    if not (prompt.is_result and state.can.gates) and any(map(check.halt, stops)):
        return None
    waiting = state.tally.pending.get("", 0) if state.can.gates else 0
    state.tally.expect("", waiting + prompt.tokens)
    notices.give(check)
    return estimate


def on_tool_results(check: Check, results: ToolResults) -> None:
    check.state.tally.expect(check.agent, results.tokens)
    repeats.watch(check, results)
    take_up_grants(check)
    check.answer.refuse = None  # The request itself is refused, which shows the reason.
    notices.give(check)


def on_loop_end(check: Check, _: LoopEnd) -> None:
    if check.stop:  # Or another plugin could send the model back to work.
        check.answer.refuse = check.stop.text


def on_side_call(check: Check, call: SideCall) -> None:
    if call.asked_for and check.stop and "loop" in check.stop.keys:
        check.state.step.go_on()
    admit(check)
