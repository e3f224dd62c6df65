"""Give the core what the ledger knows: totals, holds and past requests."""

from __future__ import annotations

from functools import partial

from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.core import estimate, job, periods, standing
from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.limits import AGENT, FAMILY, OUTPUT, PROJECT, Limit
from mcp_cost.core.settle import ANY_LOOP, Flight
from mcp_cost.core.standing import Gauge, Held, Standing
from mcp_cost.ledger.view import View
from mcp_cost.store import charges, folders, guards, sessions, sums
from mcp_cost.store.db import Db, get_meta, set_meta


def standing_of(view: View, agent: str = "", model: str = "") -> Standing:
    return Standing(view.now_ms, measure(view, agent), next_request(view, agent, model))


def measure(view: View, agent: str = "", *, every: bool = False) -> list[Gauge]:
    state, project = view.state, view.state.project
    holds = [
        Held(
            hold.amount,
            hold.root == state.root,
            folders.are_one(view.db, hold.project, project),
            hold.is_reservation,
        )
        for hold in guards.holds(view.db, view.now_ms)
        if hold.id not in state.tally.flights
    ]
    books, flights = partial(recorded, view, agent), in_flight(view).values()
    return standing.measure(state, agent, view.now_ms, books, flights, holds, every=every)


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


def samples(view: View, loop: str) -> list[Sample]:
    """A loop's last requests: from the tally if it has them, as the store can be wiped."""
    state = view.state
    if state.can.gates and loop in state.tally.samples:
        return state.tally.samples[loop]
    agent = None if loop == ANY_LOOP else loop
    rows = charges.latest(view.db, state.session, agent, estimate.SAMPLES)
    return [Sample(row.at_ms, row.model, row.usage) for row in rows]


def note_opening(db: Db, at_ms: int, cost: int) -> None:
    """Remember what a session's first request cost, to estimate the next session's."""
    set_meta(db, "openings", [*get_meta(db, "openings", [])[-2:], [at_ms, cost]])


def next_request(view: View, agent: str = "", model: str = "") -> Estimate:
    state, own = view.state, samples(view, agent)
    compacted_ms = 0 if agent else state.conversation.compacted_ms
    if not agent and own is not state.tally.samples.get(""):
        compacted_ms = sessions.compacted_ms(view.db, state.session)
    others = [] if own else samples(view, ANY_LOOP)
    found = estimate.for_loop(own, others, model, view.prices, view.now_ms, compacted_ms)
    return found or estimate.opening(get_meta(view.db, "openings", []), view.now_ms)
