"""Gather what the core decides by: totals, holds, and what the next request will cost."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.core import estimate, events, job, periods, standing
from mcp_cost.core.estimate import LONG_TOKENS, SHORT_TOKENS, Estimate, Loop, Sample
from mcp_cost.core.limits import AGENT, FAMILY, LIMITS, OUTPUT, PROJECT, Limit
from mcp_cost.core.settle import FIRSTS, NEW_AGENT, Flight
from mcp_cost.core.standing import Gauge, Held, Standing
from mcp_cost.core.usage import Usage
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, folders, guards, sessions, sums
from mcp_cost.ledger.db import Db, get_meta, set_meta


def standing_of(view: View, agent: str = "", model: str = "") -> Standing:
    return Standing(view.now_ms, measure(view, agent), next_request(view, agent, model))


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


# Until a search has been seen. Its pages are fetched inside the request, so nothing foretells them.
_A_SEARCH = Usage(input=30_000, output=2_000, searches=3)


def of_event(view: View, event: events.Event) -> Estimate:
    """The request that this event leads to."""
    spend = event if isinstance(event, events.Spend) else events.Spend()
    if isinstance(event, events.SideCall):
        found = _side_call(view, event)
    else:
        typed = event.tokens if isinstance(event, events.Prompt) else 0
        found = next_request(view, event.agent, event.model, spend.measured, typed)
    return estimate.sized(found, spend.size)


def next_request(
    view: View,
    agent: str = "",
    model: str = "",
    measured: int | None = None,
    more: int = 0,
    *,
    worst_case: bool = False,
) -> Estimate:
    state, own = view.state, samples(view, agent)
    tally, is_new = state.tally, bool(agent and not own)
    compacted_ms = 0 if agent else state.conversation.compacted_ms
    if not agent and own is not tally.samples.get(""):
        compacted_ms = sessions.compacted_ms(view.db, state.session)
    loop = Loop(
        own=own,
        siblings=samples(view, FIRSTS) if is_new else (),
        parent=samples(view, "") if is_new else (),
        pending=more + tally.pending.get(NEW_AGENT if is_new else agent, 0),
        compacted_ms=compacted_ms,
        measured=measured,
        cut=tally.cuts.get(agent, 0),
        hourly=state.conversation.subscriber,
        cappable=state.can.steers,
        lifetime=None if agent else state.conversation.cache_lifetime,
        refreshed_ms=0 if agent else state.conversation.refreshed_ms,
        worst_case=worst_case or view.settings["worst_case"],
    )
    found = estimate.next_request(loop, _behind(view, model), view.prices, view.now_ms)
    if own or loop.siblings or loop.parent:
        return found
    return estimate.opening(found, get_meta(view.db, "openings", []), view.now_ms)


def with_full_window(view: View, found: Estimate, model: str) -> Estimate:
    """For a prompt of unknown size: it cannot be larger than the model's window."""
    window = view.state.conversation.context_window or view.prices.window(model)
    full = view.prices.price(_behind(view, model), Usage(cache_write_1h=window), view.now_ms).cost
    return found._replace(margin=max(found.margin, full))


def samples(view: View, loop: str) -> list[Sample]:
    """A loop's last requests: from the tally if it has them, as the store can be wiped."""
    db, state = view.db, view.state
    if state.can.gates and loop in state.tally.samples:
        return state.tally.samples[loop]
    if loop == FIRSTS:
        rows = charges.firsts(db, state.session, estimate.SAMPLES)
    else:
        rows = charges.latest(db, state.session, loop, estimate.SAMPLES)
    return [Sample(row.at_ms, row.model, row.usage) for row in rows]


def note_opening(db: Db, at_ms: int, cost: int) -> None:
    """Remember what a session's first request cost, to estimate the next session's."""
    set_meta(db, "openings", [*get_meta(db, "openings", [])[-2:], [at_ms, cost]])


def _side_call(view: View, call: events.SideCall) -> Estimate:
    model = _behind(view, call.model or view.state.conversation.model)
    if call.kind == events.SEARCH:
        found = estimate.of_usage(_A_SEARCH, model, view.prices, view.now_ms)
        if seen := view.state.tally.search_cost:
            certain = max(0, seen - (found.likely - found.certain))
            return found._replace(likely=max(seen, found.likely - found.certain), certain=certain)
        return found
    if not call.continues:
        usage = Usage(input=call.tokens, output=3 * SHORT_TOKENS)  # It may think first.
        return estimate.of_usage(usage, model, view.prices, view.now_ms)
    # Nobody asked for a refresh, so not even one that misses the cache may pass a limit.
    worst_case = call.kind == events.REFRESH
    found = next_request(view, call.agent, call.model, more=call.tokens, worst_case=worst_case)
    found = found._replace(unsure=False)
    if call.kind != events.COMPACTION or not call.size.longest:
        return found
    # Half a summary is no use, so there must be room for a long one.
    found = found._replace(likely=found.bound(LONG_TOKENS) - found.margin, output=LONG_TOKENS)
    if view.settings["worst_case"]:
        return found
    # Room for retries of so long a summary would stop the session dollars early.
    return found._replace(whole=call.size.longest if call.size.fixed else LONG_TOKENS)


def _behind(view: View, model: str) -> str:
    return view.state.tally.answers_as.get(model, model)
