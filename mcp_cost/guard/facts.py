"""Gather what the core decides by: totals, holds, and what the next request will cost."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.core import estimate, events, job, periods, standing
from mcp_cost.core.estimate import LONG_TOKENS, SHORT_TOKENS, Estimate, Sample
from mcp_cost.core.limits import AGENT, BUDGET, FAMILY, LIMITS, OUTPUT, PROJECT, Limit
from mcp_cost.core.settle import FIRSTS, Flight
from mcp_cost.core.standing import Gauge, Held, Standing
from mcp_cost.core.usage import Usage
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import charges, folders, guards, sessions, sums
from mcp_cost.ledger.db import Db, get_meta, set_meta


def standing_of(view: View, agent: str = "", model: str = "") -> Standing:
    return Standing(view.now_ms, measure(view, agent), next_request(view, agent, model))


def measure(
    view: View, agent: str = "", *, every: bool = False, among: Iterable[str] | None = None
) -> list[Gauge]:
    state, project = view.state, view.state.project
    # A worker may have died between writing this request's hold and saying so.
    asked_for = view.event.ticket if isinstance(view, Check) else ""
    holds = [
        Held(
            hold.amount,
            hold.root == state.root,
            folders.are_one(view.db, hold.project, project),
            hold.is_reservation,
            hold.at_most,
            budgets_over(view, hold.project),
        )
        for hold in guards.holds(view.db, view.now_ms)
        if hold.id not in state.tally.flights and hold.id != asked_for
    ]
    among = limits_over(view) if among is None else among
    flights = list(in_flight(view).values())
    return standing.measure(
        state, agent, view.now_ms, books(view, agent), flights, holds, every=every, among=among
    )


def limits_over(view: View) -> list[str]:
    """The table's own rows, and those of the named budgets that the session's folder is in."""
    return [*LIMITS, *view.settings.budget_limits(budgets_over(view, view.state.project))]


def budgets_over(view: View, folder: str) -> list[str]:
    names = view.settings["budgets"] if folder else ()
    return [name for name in names if folders.is_within(view.db, folder, folders_of(view, name))]


def folders_of(view: View, budget: str) -> list[str]:
    return [view.paths.absolute(path) for path in view.settings["budgets"][budget]["folders"]]


def books(view: View, agent: str = "") -> standing.Recorded:
    return partial(recorded, view, agent)


def recorded(
    view: View, agent: str, row: Limit, began_ms: int, resets_ms: int | None, billed: bool = False
) -> int:
    """Each scope's query."""
    db, state, column = view.db, view.state, row.unit == OUTPUT
    plan = not billed
    if row.scope == AGENT:
        return sums.agent(db, state.session, agent) if agent else 0
    if row.scope == BUDGET:
        roots = folders_of(view, row.budget)
        return sums.period_within(db, began_ms, resets_ms or FOREVER_MS, roots, plan=plan)
    if row.scope != FAMILY:
        project = state.project if row.scope == PROJECT else None
        return sums.period(db, began_ms, resets_ms or FOREVER_MS, project, plan=plan)
    if row.period == periods.WINDOW:
        until_ms = view.now_ms + HOUR_MS
        return sums.family_since(db, state.root, began_ms, until_ms, other_work=False)[column]
    if row.period != periods.SESSION:
        return sums.family_since(db, state.root, began_ms, FOREVER_MS, plan=plan)[column]
    used = sums.family(db, state.root, plan=plan)[column]
    # A job may resume or fork a session, and pays only for what it adds.
    own_job = job.of_root(state.root)
    if from_ms := own_job.began_ms if own_job else state.forked_ms:
        used -= sums.family_since(db, state.root, 0, from_ms, plan=plan)[column]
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


def payer(view: View) -> str:
    """Who pays for the next request."""
    told = view.event.payer if isinstance(view, Check) else ""
    return told or view.state.payer(view.now_ms)


def costs_extra(view: View, event: events.Event) -> bool:
    """Whether it asks for a faster tier that its model has."""
    if not event.size.fast:
        return False
    plain, fast = (Usage(output=1000, fast=fast) for fast in (False, True))
    price = partial(view.prices.price, _behind(view, event.model))
    return price(fast, view.now_ms).cost > price(plain, view.now_ms).cost


def of_event(view: View, event: events.Event) -> Estimate:
    """The request that this event leads to."""
    size = event.size
    if event.ticket and not (isinstance(event, events.Prompt) and view.state.can.gates):
        longest = size.longest or view.prices.longest(_behind(view, event.model))
        size = size._replace(longest=longest, top=size.top or longest)
    event.size = size._replace(fixed=size.fixed or not view.state.can.shortens)
    if isinstance(event, events.SideCall):
        found = _side_call(view, event)
    elif size.prompt:
        loop = view.state.loop(event.agent, partial(samples, view), 0)
        model = _behind(view, event.model)
        found = estimate.of_prompt(size.prompt, loop, model, view.prices, view.now_ms)
    else:
        typed = event.tokens if isinstance(event, events.Prompt) else 0
        measured = event.measured if isinstance(event, events.Spend) else None
        told = {"measured": measured, "fast": size.fast, "advisor": size.advisor}
        found = next_request(view, event.agent, event.model, typed, **told)
    return estimate.sized(found, event.size, is_ceiling=view.state.has_ceiling)


def next_request(
    view: View, agent: str = "", model: str = "", more: int = 0, **told: Any
) -> Estimate:
    """`told` is what the event adds to the `Loop` that the session knows of."""
    state = view.state
    loop = state.loop(agent, partial(samples, view), more)._replace(**told)
    if not agent and loop.own is not state.tally.samples.get(""):
        loop = loop._replace(compacted_ms=sessions.compacted_ms(view.db, state.session))
    found = estimate.next_request(loop, _behind(view, model), view.prices, view.now_ms)
    if loop.own or loop.siblings or loop.parent or loop.measured:
        return found
    return estimate.opening(found, get_meta(view.db, "openings", []), view.now_ms)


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
    worst_case = call.kind == events.REFRESH or view.settings["worst_case"]
    told = {"worst_case": worst_case, "fast": call.size.fast}
    found = next_request(view, call.agent, call.model, call.tokens, **told)
    found = found._replace(unsure=False)
    if call.kind != events.COMPACTION or not call.size.longest:
        return found
    # Half a summary is no use, so there must be room for a long one.
    found = found._replace(
        likely=found.bound(LONG_TOKENS) - found.margin - found.risk, output=LONG_TOKENS
    )
    # Room for the retries of a summary that fills its whole maximum would stop ordinary work under
    # the preset's limits, which are there to catch a runaway. One that somebody chose holds it all.
    whole = call.size.longest if call.size.fixed else LONG_TOKENS
    if view.settings["worst_case"]:
        most = estimate.sized(found, call.size).bound(call.size.longest)
        chosen = (g for g in measure(view) if view.settings.source(f"limits.{g.key}") != "preset")
        if any(g.row.is_total and g.remaining is not None and g.remaining < most for g in chosen):
            return found
    return found._replace(whole=whole)


def _behind(view: View, model: str) -> str:
    return view.state.tally.answers_as.get(model, model)
