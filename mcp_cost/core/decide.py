"""The decision: may this go ahead? The gate, `reserve` and `replay` all ask here."""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.core import binding, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Event, Reservation, Spawn
from mcp_cost.core.limits import SPAWNS
from mcp_cost.core.session import Session
from mcp_cost.core.standing import Gauge, Standing, need
from mcp_cost.core.step import Stop
from mcp_cost.hints import Record

ADMIT, CAP, WAIT, ASK, STOP = "admit", "cap", "wait", "ask", "stop"


class Decision(Record):
    verdict: str
    # Why not. With ADMIT: what would have stopped it, had the user's limits been binding.
    stop: Stop | None = None
    breached: tuple[Gauge, ...] = ()
    headroom: int | None = None  # What the session may spend and still fit one more such request.
    max_tokens: int | None = None  # With CAP.
    until_ms: int | None = None  # With WAIT.


def decide(event: Event, session: Session, standing: Standing) -> Decision:
    now_ms, estimate = standing.now_ms, standing.estimate
    if not isinstance(event, Reservation) and (stop := binding.stop_in_force(session, now_ms)):
        return Decision(verdict=STOP, stop=stop)
    gauges = [gauge for gauge in standing.gauges if _bears_on(event, gauge)]
    in_force = gauges
    if not binding.binds(session, now_ms):  # The administrator's may lie above the user's.
        in_force = [gauge._replace(limit=gauge.bound) for gauge in gauges]
    for verdict, weighed in ((STOP, in_force), (ADMIT, gauges)):
        if breached := breaches(weighed, estimate):
            stop = wording.stop_for(breached, estimate, now_ms, session.settings.zone)
            return Decision(verdict=verdict, stop=stop, breached=tuple(breached))
    return Decision(verdict=ADMIT, headroom=_headroom(in_force, estimate))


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


def _headroom(gauges: Iterable[Gauge], estimate: Estimate) -> int | None:
    left = [
        gauge.limit - gauge.used - gauge.held - estimate.likely
        for gauge in gauges
        if gauge.limit is not None and gauge.row.is_total
    ]
    return min(left, default=None)
