"""Where a session stands against each limit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from mcp_cost.core import binding, periods
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.limits import (
    AGENT,
    BUDGET,
    FAMILY,
    LIMITS,
    MACHINE,
    MONEY,
    OUTPUT,
    SHARE,
    SPAWNS,
    Limit,
)
from mcp_cost.core.queue import Wait
from mcp_cost.core.room import Room
from mcp_cost.core.session import Session
from mcp_cost.core.settle import BILLED, Flight
from mcp_cost.core.step import Stop

# What the books say was used of a limit between two times, and whether to leave out what a plan
# paid for. Live they are the ledger.
Recorded = Callable[[Limit, int, "int | None", bool], int]


class Gauge(NamedTuple):
    """One limit's standing, in the units of `Limit.to_units`."""

    row: Limit
    limit: int | None
    used: int
    held: int = 0
    resets_ms: int | None = None
    bound: int | None = None  # The administrator's, which nothing lifts.
    reserved: int = 0  # The part of `held` that is for other paid work, and not soon back.
    at_most: int = 0  # The bounds of the requests in flight; `held` has their likely costs.
    elsewhere: int = 0  # How many of those are other processes'.
    of_job: bool = False  # The bound is the cap of a job, not an administrator's.
    per_cost: float = 0  # For a share: how much of it a unit of money has been taking.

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
    at_most: int = 0
    budgets: Collection[str] = ()  # The named ones that it was made under.

    def counts_toward(self, row: Limit) -> bool:
        if row.scope == BUDGET:
            return row.budget in self.budgets
        return row.scope == MACHINE or (self.in_family if row.scope == FAMILY else self.in_project)


class Fault(NamedTuple):
    """Something of our own that is broken. `on_error` says what follows."""

    key: str
    text: str
    limits_known: bool = False  # They hold as they were last known, so nobody need be asked.
    managed: bool = False  # It bears on a limit that holds in any mode.


class Standing(NamedTuple):
    """The facts that a verdict goes by, besides the session's own."""

    now_ms: int
    gauges: Sequence[Gauge]
    estimate: Estimate
    rooms: Sequence[Room] = ()  # What features have for this session, such as a team's budget.
    objections: Sequence[Stop | Wait] = ()  # Theirs too.
    faults: Sequence[Fault] = ()


def need(gauge: Gauge, estimate: Estimate) -> int:
    """How much of a limit the next request, or spawn, would take."""
    # Where nothing is spent yet, a guess from one huge earlier answer would refuse for ever.
    untouched = gauge.used + gauge.held == 0
    if gauge.row.unit == SHARE:
        return round(gauge.per_cost * estimate.likely)
    if gauge.row.unit != MONEY:
        return (
            estimate.fixed or estimate.output * (not untouched) if gauge.row.unit == OUTPUT else 0
        )
    if gauge.row.period == periods.WINDOW:  # One that is larger than the window goes out alone.
        return 0 if untouched else estimate.likely
    least = min(estimate.bound(1), estimate.worth_sending)
    return least if untouched and not estimate.fixed else estimate.worth_sending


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
    flights: Sequence[Flight] = (),
    holds: Sequence[Held] = (),
    *,
    every: bool = False,
    among: Iterable[str] = LIMITS,
) -> list[Gauge]:
    """The limits that are on, or `every` one. Session spend counts as on."""
    gauges = []
    for key in among:
        row, limit = LIMITS[key], binding.limit_of(session, key, now_ms)
        if not (every or key == "session_usd") and (
            limit is None or (row.scope == AGENT and not agent)
        ):
            continue
        began_ms, resets_ms = span(session, row, now_ms)
        per_cost = 0.0
        if row.unit == SPAWNS:
            used = session.step.spawns
        elif row.unit == SHARE:
            used, per_cost = session.allowance.of_step(began_ms)
        else:  # The books can be wiped, and the session's own tally knows no other session.
            billed = limit is not None and binding.leaves_out_plan(session, row)
            own = session.tally.used(row, began_ms, agent, now_ms, billed=billed)
            used = max(own, recorded(row, began_ms, resets_ms, billed))
        bound = binding.managed_bound(session, key)
        of_job = limit == bound and binding.is_jobs_cap(session, key)
        gauge = Gauge(row, limit, used, 0, resets_ms, bound, of_job=of_job, per_cost=per_cost)
        gauges.append(_with_holds(gauge, flights, holds))
    return gauges


def keep_totals(
    session: Session, now_ms: int, recorded: Recorded, among: Iterable[str] = LIMITS
) -> None:
    """Take the books' totals into the session's tally, so that no edit can bring one down."""
    for key in among:
        row = LIMITS[key]
        summed = row.is_total or row.unit in (OUTPUT, SHARE)  # A share is worked out from money.
        # By the setting, as a limit that has given way can come back.
        if summed and (key == "session_usd" or session.settings[f"limits.{key}"] is not None):
            began_ms, resets_ms = span(session, row, now_ms)
            session.tally.keep(key, began_ms, recorded(row, began_ms, resets_ms, False))
            if binding.leaves_out_plan(session, row):
                session.tally.keep(key + BILLED, began_ms, recorded(row, began_ms, resets_ms, True))


def _with_holds(gauge: Gauge, flights: Sequence[Flight], holds: Sequence[Held]) -> Gauge:
    row = gauge.row
    if not (flights or holds) or row.unit == SPAWNS or row.scope == AGENT:
        return gauge
    if row.unit == SHARE:
        return gauge._replace(held=round(gauge.per_cost * sum(flight.cost for flight in flights)))
    if row.unit == OUTPUT:
        at_most = sum(flight.allowed.tokens or flight.output for flight in flights)
        return gauge._replace(held=sum(flight.output for flight in flights), at_most=at_most)
    own = [Held(f.cost, True, True, at_most=max(f.bound, f.cost)) for f in flights]
    others = [
        hold for hold in holds if hold.counts_toward(row) and (row.is_total or not hold.reserved)
    ]
    return gauge._replace(
        held=sum(hold.amount for hold in (*own, *others)),
        reserved=sum(hold.amount for hold in others if hold.reserved),
        at_most=sum(hold.at_most for hold in (*own, *others) if not hold.reserved),
        elsewhere=sum(not hold.reserved for hold in others),
    )
