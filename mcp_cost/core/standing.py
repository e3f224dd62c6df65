"""Where a session stands against each limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from mcp_cost.core import binding, periods
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.limits import AGENT, FAMILY, LIMITS, MACHINE, MONEY, OUTPUT, SPAWNS, Limit
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Flight
from mcp_cost.hints import NamedTuple

# What the books say was used of a limit between two times. Live they are the ledger.
Recorded = Callable[[Limit, int, "int | None"], int]


class Gauge(NamedTuple):
    """One limit's standing, in the units of `Limit.to_units`."""

    row: Limit
    limit: int | None
    used: int
    held: int = 0
    resets_ms: int | None = None
    bound: int | None = None  # The administrator's, which nothing lifts.

    @property
    def key(self) -> str:
        return self.row.key

    @property
    def managed(self) -> bool:
        return self.bound is not None and self.limit == self.bound

    @property
    def remaining(self) -> int | None:
        return None if self.limit is None else max(0, self.limit - self.used - self.held)


class Held(NamedTuple):
    """Money that another process, or a reservation, has set aside."""

    amount: int
    in_family: bool
    in_project: bool
    reserved: bool = False  # For other paid work, which no rate limit counts.


class Standing(NamedTuple):
    now_ms: int
    gauges: Sequence[Gauge]
    estimate: Estimate


def need(gauge: Gauge, estimate: Estimate) -> int:
    """How much of a limit the next request, or spawn, would take."""
    # Where nothing is spent yet, a guess from one huge earlier answer would refuse for ever.
    untouched = gauge.used + gauge.held == 0
    if gauge.row.unit == MONEY:
        return estimate.certain if untouched else estimate.likely
    return estimate.output if gauge.row.unit == OUTPUT and not untouched else 0


def span(session: Session, row: Limit, now_ms: int) -> tuple[int, int | None]:
    """When a limit's period began, and when it resets by itself."""
    if row.period in periods.CALENDAR:
        settings = session.settings
        return periods.period_bounds(row.period, now_ms, settings.zone, settings["month_starts_on"])
    if row.period == periods.WINDOW:
        return now_ms - periods.WINDOW_MS, now_ms + periods.WINDOW_MS
    return session.step.step_ms if row.period == periods.STEP else 0, None


def measure(
    session: Session,
    agent: str,
    now_ms: int,
    recorded: Recorded,
    flights: Iterable[Flight] = (),
    holds: Sequence[Held] = (),
    *,
    every: bool = False,
) -> list[Gauge]:
    """The limits that are on, or `every` one. Session spend is always there."""
    gauges = []
    for key, row in LIMITS.items():
        limit = binding.limit_of(session, key, now_ms)
        if not (every or key == "session_usd") and (
            limit is None or (row.scope == AGENT and not agent)
        ):
            continue
        began_ms, resets_ms = span(session, row, now_ms)
        if row.unit == SPAWNS:
            used = session.step.spawns
        else:  # The books can be wiped, and the session's own tally knows no other session.
            own = session.tally.used(row, began_ms, agent, now_ms)
            used = max(own, recorded(row, began_ms, resets_ms))
        held = _held(row, flights, holds)
        gauges.append(Gauge(row, limit, used, held, resets_ms, binding.managed_bound(session, key)))
    return gauges


def keep_totals(session: Session, now_ms: int, recorded: Recorded) -> None:
    """Take the books' totals into the session's tally, so that no edit can bring one down."""
    for key, row in LIMITS.items():
        summed = row.unit != SPAWNS and row.scope != AGENT and row.period != periods.WINDOW
        if summed and (key == "session_usd" or binding.limit_of(session, key, now_ms) is not None):
            began_ms, resets_ms = span(session, row, now_ms)
            session.tally.keep(key, began_ms, recorded(row, began_ms, resets_ms))


def _held(row: Limit, flights: Iterable[Flight], holds: Sequence[Held]) -> int:
    if row.unit == OUTPUT:
        return sum(flight.output for flight in flights)
    if row.unit != MONEY or row.scope == AGENT:
        return 0
    return sum(flight.cost for flight in flights) + sum(
        hold.amount
        for hold in holds
        if (row.scope == MACHINE or (hold.in_family if row.scope == FAMILY else hold.in_project))
        and (row.is_total or not hold.reserved)
    )
