"""The decision: the gentlest answer that keeps every limit. The gate and `replay` share it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mcp_cost.core import binding, room, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Event, Prompt, Reservation, Spawn, Spend
from mcp_cost.core.limits import AGENT, OUTPUT, SHARE, SPAWNS
from mcp_cost.core.periods import WINDOW, WINDOW_MS
from mcp_cost.core.queue import HEARTBEAT_MS, Wait
from mcp_cost.core.record import Record
from mcp_cost.core.room import Room
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Allowed
from mcp_cost.core.standing import Gauge, Standing, need
from mcp_cost.core.step import Stop

ADMIT, CAP, WAIT, ASK, STOP = "admit", "cap", "wait", "ask", "stop"
_POLL_MS = 250  # Nothing tells us when another process's request settles.


class Decision(Record):
    verdict: str
    # Why not. With ADMIT: what would have stopped it, had the user's limits been binding.
    stop: Stop | None = None
    breached: tuple[Gauge, ...] = ()
    headroom: int | None = None  # What the session may spend and still fit one more such request.
    allowed: Allowed = Allowed()  # With ADMIT and CAP.
    wait: Wait | None = None


def decide(event: Event, session: Session, standing: Standing) -> Decision:
    now_ms, estimate = standing.now_ms, standing.estimate
    if not isinstance(event, Reservation) and (stop := binding.stop_in_force(session, now_ms)):
        return Decision(verdict=STOP, stop=stop)
    steers = session.can.steers and not isinstance(event, (Reservation, Spawn))
    gauges = [gauge for gauge in standing.gauges if _bears_on(event, gauge)]
    in_force = gauges
    if not binding.binds(session, now_ms):  # The administrator's may lie above the user's.
        in_force = [gauge._replace(limit=gauge.bound) for gauge in gauges]

    def refusal(weighed: Sequence[Gauge]) -> tuple[Stop | None, tuple[Gauge, ...]]:
        breached = breaches(_once_settled(weighed, session) if steers else weighed, estimate)
        if not breached:
            return None, ()
        cut = event.agent in session.tally.cuts
        return wording.stop_for(breached, estimate, now_ms, session.settings.zone, cut), (
            *breached,
        )

    stop, breached = refusal(in_force)
    if stop:
        asks = steers and binding.asks(session) and not (stop.alone or stop.managed)
        return Decision(verdict=ASK if asks else STOP, stop=stop, breached=breached)
    decision = Decision(verdict=ADMIT)
    if steers and isinstance(event, Spend) and not isinstance(event, Prompt):
        decision = _steer(event, session, standing._replace(gauges=in_force))
    if in_force is not gauges:
        decision.stop, decision.breached = refusal(gauges)
    decision.headroom = _headroom(in_force, estimate)
    return decision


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


def _once_settled(gauges: Iterable[Gauge], session: Session) -> list[Gauge]:
    """The limits as they would stand after waiting for all that waiting can bring."""
    return [
        gauge if gauge.row.period == WINDOW else gauge._replace(held=gauge.reserved)
        for gauge in gauges
        if not (gauge.row.period == WINDOW and gauge.limit and binding.waits_at_rate(session))
    ]


def _steer(event: Spend, session: Session, standing: Standing) -> Decision:
    """For a request that no limit refuses: send it whole, send it capped, or not yet."""
    tally, estimate, now_ms = session.tally, standing.estimate, standing.now_ms
    gauges = [gauge for gauge in standing.gauges if gauge.limit is not None]
    for gauge in breaches((gauge for gauge in gauges if gauge.row.period == WINDOW), estimate):
        return Decision(verdict=WAIT, wait=_for_rate(gauge, session, standing))
    loops = max(1, len(session.step.at_work(now_ms)))
    shares = [gauge for gauge in gauges if gauge.row.unit == SHARE]  # Too rough to cap by.
    totals = [gauge for gauge in gauges if gauge.row.period != WINDOW and gauge.row.unit != SHARE]
    rooms = [_room(gauge, loops, tally.unbooked()) for gauge in totals]
    rooms += [one._replace(sharers=loops) for one in standing.rooms]
    allowed = room.allow(rooms, estimate, event.size, event.agent in tally.cuts)
    if allowed and not (room.clash([*tally.launching(), allowed]) or breaches(shares, estimate)):
        return Decision(verdict=CAP if allowed.capped else ADMIT, allowed=allowed)
    elsewhere = max((gauge.elsewhere for gauge in gauges), default=0)
    text = wording.waiting_for_holds(len(tally.flights) + elsewhere)
    return Decision(verdict=WAIT, wait=Wait(text, _POLL_MS if elsewhere else HEARTBEAT_MS))


def _room(gauge: Gauge, loops: int, unbooked: int) -> Room:
    left = (gauge.limit or 0) - gauge.used - gauge.reserved
    if gauge.row.scope == AGENT:
        return Room(left)
    if gauge.row.unit == OUTPUT:
        return Room(left, gauge.at_most, loops, in_tokens=True)
    return Room(left, gauge.at_most + unbooked, loops + gauge.elsewhere)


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
    retry_ms = min(max(until_ms - now_ms, _POLL_MS), HEARTBEAT_MS // 2)
    return Wait(wording.waiting_for_rate(gauge, until_ms - now_ms), retry_ms, until_ms)


def _headroom(gauges: Iterable[Gauge], estimate: Estimate) -> int | None:
    left = [
        gauge.limit - gauge.used - gauge.held - estimate.likely
        for gauge in gauges
        if gauge.limit is not None and gauge.row.is_total
    ]
    return min(left, default=None)
