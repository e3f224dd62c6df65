"""Put a request to the core, and carry out its verdict."""

from __future__ import annotations

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core import events, payers, standing, wording
from mcp_cost.core.decide import ADMIT, ASK, CAP, STOP, Decision, decide, enter
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Request, Spend
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.queue import Wait
from mcp_cost.core.room import Room
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import asking, facts, listeners, metering
from mcp_cost.guard.check import Check, News

_TELL_AGAIN_MS = 10 * MINUTE_MS
_NO_CEILING = (
    "Near a limit. This session cannot check or shorten each request, so its agents take turns, "
    "and one response can pass the limit."
)


def admit(check: Check) -> Estimate | None:
    """Hold money for this event's request. Returns its estimate, or None if it may not go yet."""
    state, event = check.state, check.event
    if isinstance(event, Spend) and event.answered and not asking.take_answer(check, event):
        return None
    if not check.stop:
        state.step.go_on()
        take_up_grants(check)
        if state.can.remembers:
            standing.keep_totals(state, check.now_ms, facts.books(check), facts.limits_over(check))
    estimate = facts.of_event(check, event)
    measures = state.can.measures and isinstance(event, Request) and not check.agent
    if measures and estimate.unsure and not check.stop:
        check.answer.measure = True
        return None

    found = _gather(check, estimate)
    decision = decide(event, state, found)
    if decision.verdict != ADMIT and metering.charge_for_the_dead(check.db, check.now_ms):
        found = found._replace(gauges=facts.measure(check, check.agent))
        decision = decide(event, state, found)
    check.answer.headroom = decision.headroom
    # Counting a prompt takes time, so it is done only if its rough bound is in the way.
    is_rough = isinstance(event, Request) and event.size.prompt and event.measured is None
    if is_rough and decision.verdict != ADMIT and not check.stop:
        check.answer.measure = True
        return None
    # A request that may never be made must not cause a stop, a question or a wait.
    if events.is_early(event) and (decision.verdict != ADMIT or decision.stop):
        return None
    if decision.question:
        decision.question = asking.with_details(check, decision.question, decision.breached)
    enter(event, state, decision, found)
    return estimate if _carry_out(check, decision, estimate) else None


def foretell(check: Check) -> None:
    """For an app that is `mute`: say why the next request will be held, while that can be shown."""
    state, event = check.state, check.event
    if not (state.can.mute and state.can.attended):
        return
    request = Request(ticket="next", agent=event.agent, model=event.model, size=event.size)
    request.payer, request.measured = event.payer, getattr(event, "measured", None)
    decision = decide(request, state, _gather(check, facts.of_event(check, request)))
    if decision.verdict == STOP and decision.stop and check.at(events.Prompt):
        check.halt(decision.stop)
    elif decision.verdict == STOP and decision.stop:
        check.tell_user(decision.stop.text)
    elif decision.question:
        asking.tell_how_to_answer(check, decision.question)
    elif decision.wait and decision.wait.until_ms:
        check.tell_user(f"{decision.wait.text}.")


def take_up_grants(check: Check) -> None:
    for key in asking.take_up(check):
        limit = LIMITS[key].show(check.limit(key) or 0)
        check.tell_user(f"At the model's request, {key} is {limit} for this session.")


def _gather(check: Check, estimate: Estimate) -> Standing:
    gauges = facts.measure(check, check.agent)
    if check.stop:
        return Standing(check.now_ms, gauges, estimate)
    held = sum(flight.bound for flight in check.state.tally.flights.values())
    rooms = [Room(left, held) for left in listeners.gather("room", check, estimate)]
    objections = listeners.ask(check, lambda listener: listener.on_request(check, estimate))
    return Standing(check.now_ms, gauges, estimate, rooms, objections, check.faults)


def _carry_out(check: Check, decision: Decision, estimate: Estimate) -> bool:
    """Returns whether the request goes now."""
    if decision.verdict == ASK and decision.question:
        asking.put(check, decision.question)
    elif decision.wait:
        _hold_back(check, decision.wait)
    elif decision.verdict == STOP and decision.stop and events.is_optional(check.event):
        check.answer.refuse = decision.stop.text
    elif decision.stop:  # If it does not bind, an observer is told.
        check.halt(_explained(check, decision.stop) if decision.breached else decision.stop)
    if decision.verdict not in (ADMIT, CAP):
        return False
    if flight := check.state.tally.flights.get(check.event.ticket):
        metering.share(check, check.event.ticket)
        check.answer.cap = decision.allowed.tokens if decision.verdict == CAP else None
        is_near = flight.bound - estimate.likely > (decision.headroom or flight.bound)
        if is_near and not check.state.can.gates:
            _tell_once(check, "no ceiling", _NO_CEILING)
        if flight.payer == payers.CREDITS and wording.CREDITS not in check.state.queue.agreed:
            _tell_once(check, "credits", "This is paid extra usage, under your dollar limits.")
    return True


def _explained(check: Check, stop: Stop) -> Stop:
    more = listeners.gather("explain", check, stop)
    return stop._replace(text="\n".join([stop.text, *filter(None, more)]))


def _hold_back(check: Check, wait: Wait) -> None:
    check.answer.wait_ms = wait.retry_ms
    if wait.text and not check.state.can.gates:
        _tell_once(check, "no ceiling", _NO_CEILING)
    if wait.until_ms and _begins(check, wait.text[:16], wait.until_ms - check.now_ms):
        key, text = next(iter(wait.keys), "wait"), f"{wait.text}."
        check.log("wait", key, text)
        check.news = News("waiting", key, text, wait.until_ms)
        if not (check.state.can.draws and check.state.can.attended):  # No line shows it.
            check.tell_user(text)


def _begins(check: Check, kind: str, left_ms: int) -> bool:
    """Waits that follow each other closely are one, but a long one is news after short ones."""
    names = [f"wait:{kind}", *[f"long wait:{kind}"] * (left_ms > MINUTE_MS)]
    is_new = check.first_time(names[-1], _TELL_AGAIN_MS)
    for name in names:
        check.first_time(name, 0)
    return is_new


def _tell_once(check: Check, key: str, text: str) -> None:
    if check.binds() and check.first_time(key):
        check.tell_user(text)
        check.log("notice", key, text)
