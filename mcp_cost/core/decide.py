"""The whole verdict: the gentlest answer that keeps every limit. Facts go in, a value comes out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mcp_cost.core import binding, events, notices, payers, room, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Event, Prompt, Reservation, Spawn, Spend
from mcp_cost.core.limits import AGENT, OUTPUT, SHARE, SPAWNS
from mcp_cost.core.periods import WINDOW, WINDOW_MS
from mcp_cost.core.queue import ANSWER_POLL_MS, HEARTBEAT_MS, POLL_MS, STOP_HERE, Question, Wait
from mcp_cost.core.record import Record
from mcp_cost.core.room import Room
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Allowed
from mcp_cost.core.standing import Gauge, Standing, need
from mcp_cost.core.step import Stop

ADMIT, CAP, WAIT, ASK, STOP = "admit", "cap", "wait", "ask", "stop"
# Another plugin's call may come from inside a request that we hold money for.
_OPTIONAL_WAITS_MS = 30_000


class Decision(Record):
    verdict: str
    # Why not. With ADMIT: what would have stopped it, had the user's limits been binding.
    stop: Stop | None = None
    breached: tuple[Gauge, ...] = ()
    headroom: int | None = None  # What the session may spend and still fit one more such request.
    allowed: Allowed = Allowed()  # With ADMIT and CAP.
    wait: Wait | None = None  # With WAIT.
    question: Question | None = None  # With ASK.


def decide(event: Event, session: Session, standing: Standing) -> Decision:
    """Read top to bottom, it is the ladder upside down: stop, ask, wait, cap, admit."""
    now_ms = standing.now_ms
    if not isinstance(event, Reservation) and (stop := binding.stop_in_force(session, now_ms)):
        return Decision(verdict=STOP, stop=stop)
    # Our own refresh heeds even a limit that is paused, or only observed.
    binds = binding.binds(session, now_ms) or events.is_refresh(event)
    gauges = [gauge for gauge in standing.gauges if _bears_on(event, gauge)]
    # Otherwise only the administrator's bind, and they may lie above the user's.
    in_force = gauges if binds else [gauge._replace(limit=gauge.bound) for gauge in gauges]
    stops = [one for one in standing.objections if isinstance(one, Stop)]
    waits = [one for one in standing.objections if isinstance(one, Wait)]
    if not session.can.holds:
        stops, waits = stops + [wait.otherwise for wait in waits if wait.otherwise], []

    decision = (
        _at_fault(event, session, standing)
        or _at_limit(event, session, standing._replace(gauges=in_force), stops)
        or next((_stopped(stop) for stop in stops if binds or stop.managed), None)
        or _needs_a_yes(event, session, standing)
        or _goes(event, session, standing._replace(gauges=in_force), waits)
    )
    decision = _in_its_turn(event, session, decision, now_ms)
    if decision.verdict in (ADMIT, CAP):
        decision.headroom = _headroom(in_force, standing.estimate)
        if not binds:
            unbound = _at_limit(event, session, standing._replace(gauges=gauges), ())
            decision.breached = unbound.breached if unbound else ()
            decision.stop = (unbound and unbound.stop) or next(iter(stops), None)
    return decision


def enter(event: Event, session: Session, decision: Decision, standing: Standing) -> None:
    """Write a decision into the session: its request joins the queue, or leaves it with a hold."""
    queue, now_ms = session.queue, standing.now_ms
    if decision.question:
        queue.ask(decision.question._replace(asked_ms=now_ms))
    elif decision.wait:
        if not events.is_optional(event):
            queue.join(event.ticket, decision.wait, now_ms, new=session.is_new(event.agent))
    else:
        queue.leave(event.ticket)
        if decision.verdict != STOP and _is_held_for(event, session):
            payer = event.payer or session.payer(now_ms)
            session.tally.hold(event, standing.estimate, decision.allowed, now_ms, payer)
            session.step.note_request(event.agent)


def breaches(gauges: Iterable[Gauge], estimate: Estimate) -> list[Gauge]:
    """The limits that it would pass. Nothing is free, so a spent limit is one."""
    return [
        gauge
        for gauge in gauges
        if gauge.limit is not None
        and gauge.used + gauge.held + max(1, need(gauge, estimate)) > gauge.limit
    ]


def _bears_on(event: Event, gauge: Gauge) -> bool:
    if isinstance(event, Reservation):
        return gauge.row.is_total
    return (gauge.row.unit == SPAWNS) == isinstance(event, Spawn)


def _is_held_for(event: Event, session: Session) -> bool:
    """Where each request is gated, a prompt leaves holding and waiting to its request."""
    return bool(event.ticket) and not (isinstance(event, Prompt) and session.can.gates)


def _stopped(stop: Stop) -> Decision:
    return Decision(verdict=STOP, stop=stop)


def _can_ask(event: Event, session: Session) -> bool:
    """A nested run has nobody who may answer."""
    can = session.can
    return (
        isinstance(event, Spend)
        and (can.holds and can.attended and not session.nested)
        and not events.is_optional(event)
        and not (event.answered and event.choice == STOP_HERE)
    )


def _at_fault(event: Event, session: Session, standing: Standing) -> Decision | None:
    """Not knowing is not room."""
    for fault in standing.faults:
        choice = binding.on_error(session, standing.now_ms, managed=fault.managed)
        unagreed = not (fault.limits_known or fault.key in session.queue.agreed)
        if choice == binding.BLOCK or (choice == binding.ASK and unagreed):
            asks = choice == binding.ASK and _can_ask(event, session)
            stop = wording.stop_at_fault(fault, choice, session.can)
            question = wording.about_fault(event.ticket, fault) if asks else None
            return Decision(verdict=ASK if asks else STOP, stop=stop, question=question)
    return None


def _at_limit(
    event: Event, session: Session, standing: Standing, stops: Sequence[Stop]
) -> Decision | None:
    estimate, now_ms, gauges = standing.estimate, standing.now_ms, standing.gauges
    breached = breaches(_once_settled(gauges, session) if event.ticket else gauges, estimate)
    if not breached:
        return None
    stop = wording.stop_for(breached, estimate, session, now_ms, event.agent)
    decision = Decision(verdict=STOP, stop=stop, breached=tuple(breached))
    if stop.alone:
        return decision
    if session.is_new(event.agent) and event.ticket and session.under_way(now_ms):
        # What is left may well finish those, and a stop would end them too.
        return Decision(verdict=WAIT, wait=Wait(wording.WAITING_FOR_AGENTS))
    if stop.managed:
        return decision
    if firm := next((one for one in stops if one.managed), None):
        return _stopped(firm)  # Nobody is offered what this would refuse next.
    liftable = all(
        gauge.bound is None or gauge.used + gauge.held + need(gauge, estimate) <= gauge.bound
        for gauge in breached
    )
    if liftable and _can_ask(event, session) and session.settings["on_limit"] == "ask":
        decision.verdict = ASK
        decision.question = wording.about_limit(event, breached, estimate, session, now_ms)
    return decision


def _once_settled(gauges: Iterable[Gauge], session: Session) -> list[Gauge]:
    """The limits as they would stand after waiting for all that waiting can bring."""
    return [
        gauge if gauge.row.period == WINDOW else gauge._replace(held=gauge.reserved)
        for gauge in gauges
        if not (gauge.row.period == WINDOW and gauge.limit and binding.waits_at_rate(session))
    ]


def _needs_a_yes(event: Event, session: Session, standing: Standing) -> Decision | None:
    """Spend that no limit forbids, and that a person would want to hear of first."""
    now_ms, estimate, settings = standing.now_ms, standing.estimate, session.settings
    if not (session.can.asks and _can_ask(event, session) and binding.binds(session, now_ms)):
        return None
    question = None
    if isinstance(event, Prompt):
        if notices.is_dear_rewrite(session, estimate) and session.is_user(event):
            question = wording.about_cold_cache(event.ticket, estimate)
    elif session.payer(now_ms) == payers.CREDITS and settings["on_limit"] == "ask":
        question = wording.about_credits(event.ticket, session.conversation.extra)
    if question is None or question.about in session.queue.agreed:
        return None
    return Decision(verdict=ASK, question=question)


def _goes(event: Event, session: Session, standing: Standing, waits: Sequence[Wait]) -> Decision:
    """For a request that nothing refuses: send it whole, send it capped, or not yet."""
    if not _is_held_for(event, session):
        return Decision(verdict=ADMIT)
    if waits:
        return Decision(verdict=WAIT, wait=waits[0])
    tally, estimate, now_ms = session.tally, standing.estimate, standing.now_ms
    gauges = [gauge for gauge in standing.gauges if gauge.limit is not None]
    for gauge in breaches((gauge for gauge in gauges if gauge.row.period == WINDOW), estimate):
        return Decision(verdict=WAIT, wait=_for_rate(gauge, session, standing))
    loops = max(1, len(session.step.at_work(now_ms)))
    # Agents under way go first: one that is running a tool keeps its place against a new one.
    flying = {flight.agent for flight in tally.flights.values()}
    resting = len(session.under_way(now_ms) - flying) if session.is_new(event.agent) else 0
    shares = [gauge for gauge in gauges if gauge.row.unit == SHARE]  # Too rough to cap by.
    totals = [gauge for gauge in gauges if gauge.row.period != WINDOW and gauge.row.unit != SHARE]
    rooms = [_room(gauge, loops, tally.unbooked(), resting) for gauge in totals]
    rooms += [one._replace(sharers=loops) for one in standing.rooms]
    allowed = room.allow(rooms, estimate, event.size, event.agent in tally.cuts)
    launching = tally.launching() if session.can.shares_cap else []
    if allowed and not (room.clash([*launching, allowed]) or breaches(shares, estimate)):
        return Decision(verdict=CAP if allowed.capped else ADMIT, allowed=allowed)
    elsewhere = max((gauge.elsewhere for gauge in gauges), default=0)
    flights = len(tally.flights) + elsewhere
    text = wording.waiting_for_holds(flights) if flights else wording.WAITING_FOR_AGENTS
    # Nothing tells us when another process's request settles.
    return Decision(verdict=WAIT, wait=Wait(text, POLL_MS if elsewhere else HEARTBEAT_MS))


def _room(gauge: Gauge, loops: int, unbooked: int, resting: int) -> Room:
    left = (gauge.limit or 0) - gauge.used - gauge.reserved
    if gauge.row.scope == AGENT:
        return Room(left)
    if gauge.row.unit == OUTPUT:
        return Room(left, gauge.at_most, loops, in_tokens=True, ahead=resting)
    return Room(left, gauge.at_most + unbooked, loops + gauge.elsewhere, ahead=resting)


def _for_rate(gauge: Gauge, session: Session, standing: Standing) -> Wait:
    """Until enough of the recent spend has left the window."""
    now_ms, limit = standing.now_ms, gauge.limit or 0
    over = gauge.used + gauge.held + min(standing.estimate.likely, limit) - limit
    until_ms = now_ms + WINDOW_MS
    for at_ms, cost in session.tally.burn:
        over -= cost if at_ms >= now_ms - WINDOW_MS else 0
        if over <= 0:
            until_ms = at_ms + WINDOW_MS + 1
            break
    # The status line counts down, and other processes' spend may leave the window sooner.
    retry_ms = min(max(until_ms - now_ms, POLL_MS), HEARTBEAT_MS // 2)
    text = wording.waiting_for_rate(gauge, until_ms - now_ms)
    return Wait(text, retry_ms, until_ms, keys=(gauge.key,))


def _in_its_turn(event: Event, session: Session, decision: Decision, now_ms: int) -> Decision:
    """One question at a time, and one request after another."""
    queue, ticket, optional = session.queue, event.ticket, events.is_optional(event)
    if decision.verdict == STOP:
        if optional and decision.stop:  # The session's own work may well still fit.
            decision.stop = decision.stop._replace(alone=True)
        return decision
    is_next = queue.lets_pass(ticket, new=session.is_new(event.agent))
    if decision.verdict == ASK and queue.question:
        is_own = queue.question.ticket == ticket
        decision = Decision(verdict=WAIT, wait=Wait("", ANSWER_POLL_MS if is_own else HEARTBEAT_MS))
    elif decision.verdict != ASK and _is_held_for(event, session) and not (optional or is_next):
        decision = Decision(verdict=WAIT, wait=Wait(""))
    if decision.verdict == WAIT and optional:
        decision.wait = Wait("", POLL_MS)
        began_ms = event.began_ms if isinstance(event, Spend) else None
        if now_ms - (began_ms or 0) > _OPTIONAL_WAITS_MS:
            return _stopped(Stop(("wait",), wording.NO_ROOM, alone=True))
    if decision.verdict in (WAIT, ASK) and isinstance(event, Spend) and event.out_of_time:
        return _stopped(Stop(("wait",), wording.WAITED_TOO_LONG, managed=True))
    return decision


def _headroom(gauges: Iterable[Gauge], estimate: Estimate) -> int | None:
    left = [
        gauge.limit - gauge.used - gauge.held - estimate.likely
        for gauge in gauges
        if gauge.limit is not None and gauge.row.is_total
    ]
    return min(left, default=None)
