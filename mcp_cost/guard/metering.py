"""Hold money for a request, then replace the hold with what the harness saw it cost."""

from __future__ import annotations

from mcp_cost import processes
from mcp_cost.core.estimate import FRESH_CONTEXT_TOKENS, Estimate, Sample
from mcp_cost.core.events import COMPACTION, REFRESH, Response, SideCall, Spend
from mcp_cost.core.settle import Allowed, Flight
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import booking, estimates, reconcile
from mcp_cost.meter.lines import SIDE_CALLS
from mcp_cost.meter.usage import Usage
from mcp_cost.store import guards, totals
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import set_meta

CAP_IGNORED = "cap_ignored_ms"
CAP_IGNORED_TEXT = (
    "An answer ran past the length that it was allowed. This Claude Code, or a gateway, ignores "
    "our lower max_tokens, so a long answer can pass a limit."
)


def hold(turn: Turn, ticket: str, estimate: Estimate, allowed: Allowed | None = None) -> None:
    event, tally = turn.event, turn.state.tally
    longest = event.size.longest if isinstance(event, Spend) else 0
    kind = event.kind if isinstance(event, SideCall) else ""
    given = (turn.agent, event.model, estimate, turn.now_ms, allowed, longest, kind)
    _share(turn, ticket, tally.hold(ticket, *given))


def release(turn: Turn, ticket: str) -> Flight | None:
    guards.drop_hold(turn.db, ticket)
    turn.state.line.leave(ticket)
    report = turn.event.report
    return turn.state.tally.release(ticket, report.total if report else None)


def release_the_dead(turn: Turn) -> bool:
    """Drop the holds of processes that were killed; return whether there were any."""
    holds = guards.holds(turn.db, turn.now_ms)
    others = {hold.process for hold in holds} - {"", turn.state.process}
    dead = {process for process in others if not processes.is_running(process)}
    for one in holds:
        if one.process in dead:
            guards.drop_hold(turn.db, one.id)
    return bool(dead)


def settle(turn: Turn, response: Response) -> None:
    state, tally = turn.state, turn.state.tally
    flight, usage, model = release(turn, response.ticket), response.usage, response.model
    if flight and flight.kind == COMPACTION and turn.agent:  # Its next prompt is written afresh.
        tally.expect(turn.agent, 2 * FRESH_CONTEXT_TOKENS)
    if not usage or not any(usage):
        return
    # Dated when it was admitted, so that its transcript line is never the earlier of the two.
    at_ms = flight.at_ms if flight else response.began_ms or turn.now_ms
    at_ms = max(at_ms, tally.run.since_ms if tally.run else 0)  # It may predate a /clear.
    requested = (flight and flight.model) or model
    usage = _with_surcharges(turn, requested, usage, flight)
    past = estimates.samples(turn, turn.agent)
    if response.kind == REFRESH:  # It is no sample of what the loop's requests are like.
        model = past[-1].model if past else model
        if any(one.usage.cache_write_1h for one in past):  # The harness does not split its writes.
            usage = usage._replace(cache_write_5m=0, cache_write_1h=usage.cache_write)
        place = (state.session, SIDE_CALLS, state.project, at_ms, model)
        _book(turn, Charge(response.ticket, 0, REFRESH, *place, **usage._asdict()), requested)
        return
    place = (state.session, turn.agent, state.project, at_ms, model)
    row = Charge(response.ticket, 0, "request", *place, **usage._asdict(), context=usage.prompt)
    row = _book(turn, row, requested)
    if not past and not turn.agent:
        estimates.note_opening(turn.db, at_ms, row.cost)
    tally.remember(turn.agent, past, Sample(at_ms, model, usage))
    if row.priced and not turn.prices.knows(requested):
        tally.note_model(requested, model)
    if flight and flight.allowed.tokens:
        _check_length(turn, flight, usage.output, response.hit_maximum)
    # Subagents that started together were guessed at. Now there is something to go by.
    for ticket, other in tally.flights.items():
        estimate = estimates.next_request(turn, other.agent, other.model) if other.guess else None
        if estimate and estimate.likely > other.cost:
            other.cost, other.output = estimate.likely, estimate.output
            _share(turn, ticket, other)


def _book(turn: Turn, row: Charge, requested: str) -> Charge:
    price = turn.prices.price(row.model, row.usage, row.at_ms, requested)
    turn.booked = row._replace(cost=price.cost, list_cost=price.list_cost, priced=price.known)
    booking.book_relayed(turn.db, turn.booked)
    turn.state.tally.explain(price.list_cost)
    turn.state.tally.add(price.cost, row.output, turn.agent, turn.now_ms)
    return turn.booked


def _check_length(turn: Turn, flight: Flight, output: int, hit_maximum: bool) -> None:
    tally, allowed = turn.state.tally, flight.allowed
    if allowed.capped and output > allowed.tokens:
        set_meta(turn.db, CAP_IGNORED, turn.now_ms)
        if turn.first_time("cap_ignored"):
            turn.tell_user(CAP_IGNORED_TEXT)
            turn.log("error", "cap", CAP_IGNORED_TEXT)
    elif hit_maximum and flight.was_cut_at(output):
        tally.note_cut(turn.agent, output)
        turn.log(
            "notice", "cut", f"An answer was cut at {output:,} tokens, to keep within a limit."
        )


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
    ends_ms = flight.at_ms + flight.lasts_ms
    guards.put_hold(
        turn.db, guards.Hold(ticket, *place, flight.cost, ends_ms, flight.bound, turn.state.process)
    )


def _with_surcharges(turn: Turn, model: str, usage: Usage, flight: Flight | None) -> Usage:
    """A response does not tell of fast mode or US inference, but they show in the total."""
    report = turn.event.report
    charged = ((report and report.total) or 0) - (flight.total if flight else 0)
    kinds = [(False, False), (True, False), (False, True), (True, True)]
    if turn.state.tally.flights:  # Another response's cost may be in the total, and look like one.
        main = [one.usage for one in estimates.samples(turn, "")[-1:]] or [Usage()]
        kinds = [kind for kind in kinds if kind[0] <= main[0].fast and kind[1] <= main[0].us]
    for fast, us in kinds:
        candidate = usage._replace(fast=fast, us=us)
        if abs(turn.prices.price(model, candidate, turn.now_ms).list_cost - charged) <= 2:
            return candidate
    own = estimates.samples(turn, turn.agent)
    return usage._replace(fast=own[-1].usage.fast, us=own[-1].usage.us) if own else usage
