"""Hold money for a request, then replace the hold with what the app saw it cost."""

from __future__ import annotations

from mcp_cost import processes
from mcp_cost.core.estimate import FRESH_CONTEXT_TOKENS, Estimate, Sample
from mcp_cost.core.events import COMPACTION, REFRESH, SIDE_CALLS, Response, SideCall, Spend
from mcp_cost.core.settle import Allowed, Flight
from mcp_cost.core.usage import Usage
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.ledger import booking, guards, reconcile, totals
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import set_meta

CAP_IGNORED = "cap_ignored_ms"
CAP_IGNORED_TEXT = (
    "An answer ran past the length that it was allowed. This Claude Code, or a gateway, ignores "
    "our lower max_tokens, so a long answer can pass a limit."
)


def hold(check: Check, ticket: str, estimate: Estimate, allowed: Allowed | None = None) -> None:
    event, tally = check.event, check.state.tally
    longest = event.size.longest if isinstance(event, Spend) else 0
    kind = event.kind if isinstance(event, SideCall) else ""
    given = (check.agent, event.model, estimate, check.now_ms, allowed, longest, kind)
    _share(check, ticket, tally.hold(ticket, *given))
    check.answer.cap = allowed.tokens if allowed and allowed.capped else None


def release(check: Check, ticket: str) -> Flight | None:
    guards.drop_hold(check.db, ticket)
    check.state.queue.leave(ticket)
    report = check.event.report
    return check.state.tally.release(ticket, report.total if report else None)


def release_the_dead(check: Check) -> bool:
    """Drop the holds of processes that were killed; return whether there were any."""
    holds = guards.holds(check.db, check.now_ms)
    others = {hold.process for hold in holds} - {"", check.state.process}
    dead = {process for process in others if not processes.is_running(process)}
    for one in holds:
        if one.process in dead:
            guards.drop_hold(check.db, one.id)
    return bool(dead)


def settle(check: Check, response: Response) -> None:
    state, tally = check.state, check.state.tally
    flight, usage, model = release(check, response.ticket), response.usage, response.model
    if flight and flight.kind == COMPACTION and check.agent:  # Its next prompt is written afresh.
        tally.expect(check.agent, 2 * FRESH_CONTEXT_TOKENS)
    if not usage or not any(usage):
        return
    # Dated when it was admitted, so that its transcript line is never the earlier of the two.
    at_ms = flight.at_ms if flight else response.began_ms or check.now_ms
    at_ms = max(at_ms, tally.run.since_ms if tally.run else 0)  # It may predate a /clear.
    requested = (flight and flight.model) or model
    usage = _with_surcharges(check, requested, usage, flight)
    past = facts.samples(check, check.agent)
    if response.kind == REFRESH:  # It is no sample of what the loop's requests are like.
        model = past[-1].model if past else model
        if any(one.usage.cache_write_1h for one in past):  # The app does not split its writes.
            usage = usage._replace(cache_write_5m=0, cache_write_1h=usage.cache_write)
        place = (state.session, SIDE_CALLS, state.project, at_ms, model)
        _book(check, Charge(response.ticket, 0, REFRESH, *place, **usage._asdict()), requested)
        return
    place = (state.session, check.agent, state.project, at_ms, model)
    row = Charge(response.ticket, 0, "request", *place, **usage._asdict(), context=usage.prompt)
    row = _book(check, row, requested)
    if not past and not check.agent:
        facts.note_opening(check.db, at_ms, row.cost)
    tally.remember(check.agent, past, Sample(at_ms, model, usage))
    if row.priced and not check.prices.knows(requested):
        tally.note_model(requested, model)
    if flight and flight.allowed.tokens:
        _check_length(check, flight, usage.output, response.hit_maximum)
    # Subagents that started together were guessed at. Now there is something to go by.
    for ticket, other in tally.flights.items():
        estimate = facts.next_request(check, other.agent, other.model) if other.guess else None
        if estimate and estimate.likely > other.cost:
            other.cost, other.output = estimate.likely, estimate.output
            _share(check, ticket, other)


def _book(check: Check, row: Charge, requested: str) -> Charge:
    price = check.prices.price(row.model, row.usage, row.at_ms, requested)
    check.booked = row._replace(cost=price.cost, list_cost=price.list_cost, priced=price.known)
    booking.book_relayed(check.db, check.booked)
    check.state.tally.explain(price.list_cost)
    check.state.tally.add(price.cost, row.output, check.agent, check.now_ms)
    return check.booked


def _check_length(check: Check, flight: Flight, output: int, hit_maximum: bool) -> None:
    tally, allowed = check.state.tally, flight.allowed
    if allowed.capped and output > allowed.tokens:
        set_meta(check.db, CAP_IGNORED, check.now_ms)
        if check.first_time("cap_ignored"):
            check.tell_user(CAP_IGNORED_TEXT)
            check.log("error", "cap", CAP_IGNORED_TEXT)
    elif hit_maximum and flight.was_cut_at(output):
        tally.note_cut(check.agent, output)
        check.log(
            "notice", "cut", f"An answer was cut at {output:,} tokens, to keep within a limit."
        )


def take_report(check: Check) -> None:
    """Take in the app's own figures."""
    state, event, report = check.state, check.event, check.event.report
    if report is None:
        if not (check.agent or state.can.gates):
            state.conversation.note(event.model, event.window)
        return
    if report.context:
        state.conversation.measure(*report.context)
    if isinstance(event, Response) and event.usage:
        subscriber = any(share.kind in ("five_hour", "seven_day") for share in report.shares)
        if subscriber != state.conversation.subscriber:
            state.conversation.bill_to(subscriber=subscriber)
            set_meta(check.db, "subscriber", subscriber)
    if report.total is None:
        return
    run = state.tally.run
    went_back = bool(run and check.now_ms < run.since_ms)
    if run and went_back:  # The clock did, and the run's lines will with it.
        totals.set_run(check.db, state.session, run.since_ms, 0, check.now_ms)
    changed = bool(state.tally.take_total(report.total, check.now_ms)) or went_back
    if changed or isinstance(event, Response):
        record_run(check, reconciled=changed)


def record_run(check: Check, *, reconciled: bool) -> None:
    if run := check.state.tally.run:
        growth = min(run.growth, run.listed + run.excess)
        totals.set_run(check.db, check.state.session, run.since_ms, growth, check.now_ms)
        if reconciled:
            reconcile.reconcile(check.db, check.state.session)


def _share(check: Check, ticket: str, flight: Flight) -> None:
    """Let other sessions see the hold."""
    place = (check.state.root, check.state.session, check.state.project)
    ends_ms = flight.at_ms + flight.lasts_ms
    guards.put_hold(
        check.db,
        guards.Hold(ticket, *place, flight.cost, ends_ms, flight.bound, check.state.process),
    )


def _with_surcharges(check: Check, model: str, usage: Usage, flight: Flight | None) -> Usage:
    """A response does not tell of fast mode or US inference, but they show in the total."""
    report = check.event.report
    charged = ((report and report.total) or 0) - (flight.total if flight else 0)
    kinds = [(False, False), (True, False), (False, True), (True, True)]
    if check.state.tally.flights:  # Another response's cost may be in the total, and look like one.
        main = [one.usage for one in facts.samples(check, "")[-1:]] or [Usage()]
        kinds = [kind for kind in kinds if kind[0] <= main[0].fast and kind[1] <= main[0].us]
    for fast, us in kinds:
        candidate = usage._replace(fast=fast, us=us)
        if abs(check.prices.price(model, candidate, check.now_ms).list_cost - charged) <= 2:
            return candidate
    own = facts.samples(check, check.agent)
    return usage._replace(fast=own[-1].usage.fast, us=own[-1].usage.us) if own else usage
