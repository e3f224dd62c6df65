"""Give the core what the ledger knows: totals and holds."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.core import job, periods, standing
from mcp_cost.core.limits import AGENT, FAMILY, LIMITS, OUTPUT, PROJECT, Limit
from mcp_cost.core.settle import Flight
from mcp_cost.core.standing import Gauge, Held, Standing
from mcp_cost.guard import estimates
from mcp_cost.guard.view import View
from mcp_cost.ledger import charges, folders, guards, sums


def standing_of(view: View, agent: str = "", model: str = "") -> Standing:
    return Standing(view.now_ms, measure(view, agent), estimates.next_request(view, agent, model))


def measure(
    view: View, agent: str = "", *, every: bool = False, among: Iterable[str] = LIMITS
) -> list[Gauge]:
    state, project = view.state, view.state.project
    holds = [
        Held(
            hold.amount,
            hold.root == state.root,
            folders.are_one(view.db, hold.project, project),
            hold.is_reservation,
            hold.at_most,
        )
        for hold in guards.holds(view.db, view.now_ms)
        if hold.id not in state.tally.flights
    ]
    books, flights = partial(recorded, view, agent), list(in_flight(view).values())
    return standing.measure(
        state, agent, view.now_ms, books, flights, holds, every=every, among=among
    )


def recorded(view: View, agent: str, row: Limit, began_ms: int, resets_ms: int | None) -> int:
    """Each scope's query."""
    db, state, column = view.db, view.state, row.unit == OUTPUT
    if row.scope == AGENT:
        return sums.agent(db, state.session, agent) if agent else 0
    if row.scope != FAMILY:
        project = state.project if row.scope == PROJECT else None
        return sums.period(db, began_ms, resets_ms or FOREVER_MS, project)
    if row.period == periods.WINDOW:
        until_ms = view.now_ms + HOUR_MS
        return sums.family_since(db, state.root, began_ms, until_ms, other_work=False)[column]
    if row.period != periods.SESSION:
        return sums.family_since(db, state.root, began_ms, FOREVER_MS)[column]
    used = sums.family(db, state.root)[column]
    # A job may resume or fork a session, and pays only for what it adds.
    own_job = job.of_root(state.root)
    if from_ms := own_job.began_ms if own_job else state.forked_ms:
        used -= sums.family_since(db, state.root, 0, from_ms)[column]
    return used


def in_flight(view: View) -> dict[str, Flight]:
    """This session's unsettled requests. Where none is reported, its own line settles it."""
    state = view.state
    return {
        ticket: flight
        for ticket, flight in state.tally.flights.items()
        if state.can.gates
        or not any(
            row.at_ms >= flight.at_ms
            for row in charges.latest(view.db, state.session, flight.agent, 1)
        )
    }
