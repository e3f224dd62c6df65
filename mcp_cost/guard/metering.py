"""Hold money for a request, then replace the hold with what the harness saw it cost."""

from __future__ import annotations

from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.events import Response
from mcp_cost.core.settle import ANY_LOOP, HOLD_MS, Flight
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import booking, gauges, reconcile
from mcp_cost.meter.usage import Usage
from mcp_cost.store import guards, totals
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import set_meta


def hold(turn: Turn, ticket: str, estimate: Estimate, model: str) -> None:
    _share(turn, ticket, turn.state.tally.hold(ticket, turn.agent, model, estimate, turn.now_ms))


def release(turn: Turn, ticket: str) -> Flight | None:
    guards.drop_hold(turn.db, ticket)
    return turn.state.tally.release(ticket)


def settle(turn: Turn, response: Response) -> None:
    state, tally = turn.state, turn.state.tally
    flight, usage, model = release(turn, response.ticket), response.usage, response.model
    if not usage or not any(usage):
        return
    # Dated when it was admitted, so that its transcript line is never the earlier of the two.
    at_ms = flight.at_ms if flight else response.began_ms or turn.now_ms
    at_ms = max(at_ms, tally.run.since_ms if tally.run else 0)  # It may predate a /clear.
    requested = (flight and flight.model) or model
    usage = _with_surcharges(turn, requested, usage, flight)
    price = turn.prices.price(model, usage, at_ms, requested)
    if not gauges.samples(turn, ANY_LOOP):
        gauges.note_opening(turn.db, at_ms, price.cost)
    for loop in (turn.agent, ANY_LOOP):
        tally.remember(loop, gauges.samples(turn, loop), Sample(at_ms, model, usage))
    listed = price.list_cost
    place = (state.session, turn.agent, state.project, at_ms, model)
    row = Charge(response.ticket, 0, "request", *place, **usage._asdict(), context=usage.prompt)
    booking.book_relayed(
        turn.db, row._replace(cost=price.cost, list_cost=listed, priced=price.known)
    )
    tally.explain(listed)
    tally.add(price.cost, usage.output, turn.agent, turn.now_ms)
    # Subagents that started together were guessed at. Now there is something to go by.
    for ticket, other in tally.flights.items():
        estimate = gauges.next_request(turn, other.agent, other.model) if other.guess else None
        if estimate and estimate.likely > other.cost:
            other.cost, other.output = estimate.likely, estimate.output
            _share(turn, ticket, other)


def take_report(turn: Turn) -> None:
    """Take in the harness's own figures."""
    state, event, report = turn.state, turn.event, turn.event.report
    if report is None:
        if not (turn.agent or state.can.gates):
            state.conversation.note(event.model, event.window)
        return
    if report.context:
        state.conversation.measure(*report.context)
    if isinstance(event, Response) and event.usage:
        subscriber = any(share.kind in ("five_hour", "seven_day") for share in report.shares)
        if subscriber != state.conversation.subscriber:
            state.conversation.bill_to(subscriber=subscriber)
            set_meta(turn.db, "subscriber", subscriber)
    if report.total is None:
        return
    run = state.tally.run
    went_back = bool(run and turn.now_ms < run.since_ms)
    if run and went_back:  # The clock did, and the run's lines will with it.
        totals.set_run(turn.db, state.session, run.since_ms, 0, turn.now_ms)
    changed = bool(state.tally.take_total(report.total, turn.now_ms)) or went_back
    if changed or isinstance(event, Response):
        record_run(turn, reconciled=changed)


def record_run(turn: Turn, *, reconciled: bool) -> None:
    if run := turn.state.tally.run:
        growth = min(run.growth, run.listed + run.excess)
        totals.set_run(turn.db, turn.state.session, run.since_ms, growth, turn.now_ms)
        if reconciled:
            reconcile.reconcile(turn.db, turn.state.session)


def _share(turn: Turn, ticket: str, flight: Flight) -> None:
    """Let other sessions see the hold."""
    place = (turn.state.root, turn.state.session, turn.state.project)
    guards.put_hold(turn.db, guards.Hold(ticket, *place, flight.cost, flight.at_ms + HOLD_MS))


def _with_surcharges(turn: Turn, model: str, usage: Usage, flight: Flight | None) -> Usage:
    """A response does not tell of fast mode or US inference, but they show in the total."""
    report = turn.event.report
    charged = ((report and report.total) or 0) - (flight.total if flight else 0)
    for fast, us in ((False, False), (True, False), (False, True), (True, True)):
        candidate = usage._replace(fast=fast, us=us)
        if abs(turn.prices.price(model, candidate, turn.now_ms).list_cost - charged) <= 2:
            return candidate
    own = gauges.samples(turn, turn.agent)
    return usage._replace(fast=own[-1].usage.fast, us=own[-1].usage.us) if own else usage
