"""Hold money for a request, then replace the hold with what the app saw it cost."""

from __future__ import annotations

from mcp_cost import processes
from mcp_cost.core import payers
from mcp_cost.core.estimate import FRESH_CONTEXT_TOKENS, Sample
from mcp_cost.core.events import (
    COMPACTION,
    REFRESH,
    SIDE_CALLS,
    Request,
    Response,
    unreported_compaction,
)
from mcp_cost.core.settle import BOUND_HOLD_MS, HOLD_MS, Flight
from mcp_cost.core.step import STARTING
from mcp_cost.core.usage import Usage
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.ledger import booking, guards, reconcile
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db, Transaction, set_meta

CAP_IGNORED = "cap_ignored_ms"
CAP_IGNORED_TEXT = (
    "An answer ran past the length that it was allowed. This app, or a gateway, ignores our lower "
    "maximum, so a long answer can pass a limit."
)


def take_in(check: Check) -> None:
    """Bring the holds and the books up to date with an event, before it is judged."""
    state, event = check.state, check.event
    state.tally.launch(event.launched)
    if event.withdrawn:
        release(check, event.withdrawn)
    state.queue.drop_the_silent(check.now_ms, has_dialog=state.can.asks)
    _take_login(check)
    if check.at(Request, Response) and guards.drop_hold(check.db, unreported_compaction(event)):
        if check.agent:
            state.tally.expect(check.agent, 2 * FRESH_CONTEXT_TOKENS)
        else:
            state.conversation.compact(check.now_ms)
    if isinstance(event, Response):
        settle(check, event)
    if state.ended:  # As at SIGTERM. The provider bills for what it had begun.
        for ticket in facts.in_flight(check):
            _charge_estimate(check, ticket, state.tally.flights[ticket])
    expired = state.tally.expired(check.now_ms, _lasts_ms(check))
    for ticket in list(state.tally.flights) if state.ended else expired:
        release(check, ticket)
    _take_report(check)


def share(check: Check, ticket: str) -> None:
    """Let other sessions see a request's hold."""
    guards.put_hold(check.db, _hold_of(check, ticket, check.state.tally.flights[ticket]))


def release(check: Check, ticket: str) -> Flight | None:
    guards.drop_hold(check.db, ticket)
    check.state.queue.leave(ticket)
    report = check.event.report
    return check.state.tally.release(ticket, report.total if report else None)


def charge_for_the_dead(db: Db, now_ms: int) -> bool:
    """The holds of killed processes become estimated charges. Returns whether there were any."""
    holds = guards.request_holds(db)
    dead = {name for name in {hold.process for hold in holds} if not processes.is_running(name)}
    for hold in holds:
        if hold.process in dead:
            with Transaction(db):
                if not hold.agent.startswith(STARTING):  # That one was never sent.
                    booking.book_estimate(db, hold, hold.amount, now_ms)
                guards.drop_hold(db, hold.id)
    return bool(dead)


def settle(check: Check, response: Response) -> None:
    state, tally = check.state, check.state.tally
    ticket = response.ticket or next(iter(tally.tickets_of(check.agent)), "")
    flight, usage, model = release(check, ticket), response.usage, response.model
    if flight and flight.kind == COMPACTION and check.agent:  # Its next prompt is written afresh.
        tally.expect(check.agent, 2 * FRESH_CONTEXT_TOKENS)
    if flight and response.cut:
        _charge_estimate(check, ticket, flight, usage)
    if response.cut or not usage or not any(usage):
        return
    # Dated when it was admitted, so that its history's line is never the earlier of the two.
    at_ms = flight.at_ms if flight else response.began_ms or check.now_ms
    at_ms = max(at_ms, tally.run.since_ms if tally.run else 0)  # It may predate a /clear.
    requested = (flight and flight.model) or model
    model, key = model or requested, response.id or ticket or f"{state.session}:{check.now_ms}"
    if response.report and response.report.total is not None:
        usage = _with_surcharges(check, requested, usage, flight)
    past = facts.samples(check, check.agent)
    if response.kind == REFRESH:  # It is no sample of what the loop's requests are like.
        model = past[-1].model if past else model
        if any(one.usage.cache_write_1h for one in past):  # The app does not split its writes.
            usage = usage._replace(cache_write_5m=0, cache_write_1h=usage.cache_write)
        place = (state.session, SIDE_CALLS, state.project, at_ms, model)
        _book(check, Charge(key, 0, REFRESH, *place, **usage._asdict()), requested)
        return
    place = (state.session, check.agent, state.project, at_ms, model)
    row = Charge(key, 0, "request", *place, **usage._asdict(), context=usage.prompt)
    row = _book(check, row, requested)
    if not check.agent and not response.payer:
        state.conversation.served(extra=usage.fast)
    if not past and not check.agent:
        facts.note_opening(check.db, at_ms, row.cost)
    tally.remember(check.agent, past, Sample(at_ms, model, usage))
    if row.priced and not check.prices.knows(requested):
        tally.note_model(requested, model)
    if flight and flight.allowed.tokens:
        _check_length(check, flight, usage.output, response.hit_maximum)


def _charge_estimate(check: Check, ticket: str, flight: Flight, seen: Usage | None = None) -> None:
    """Its likely cost and not its bound, which is nearly always many times too much."""
    if flight.agent.startswith(STARTING):
        return
    cost = flight.cost
    if seen:
        seen = seen._replace(output=max(seen.output, flight.output))
        cost = check.prices.price(check.event.model or flight.model, seen, flight.at_ms).cost
    booking.book_estimate(check.db, _hold_of(check, ticket, flight), cost, check.now_ms, seen)
    check.state.tally.add(cost, 0, flight.agent, check.now_ms, flight.payer)


def _book(check: Check, row: Charge, requested: str) -> Charge:
    state, event = check.state, check.event
    price = check.prices.price(row.model, row.usage, row.at_ms, requested)
    payer = event.payer or state.payer(check.now_ms, extra=row.fast)
    check.booked = row._replace(
        cost=price.cost,
        list_cost=price.list_cost,
        priced=price.known,
        app=state.app,
        provider=event.provider or check.prices.provider(row.model) or payers.UNKNOWN,
        payer=payer,
    )
    booking.book_live(check.db, check.booked)
    state.tally.explain(price.list_cost)
    state.tally.add(price.cost, row.output, check.agent, check.now_ms, payer)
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


def _take_login(check: Check) -> None:
    """Either an event names the payer, or a response comes with a plan's allowance windows."""
    event, conversation = check.event, check.state.conversation
    if event.payer:
        conversation.bill_to(subscriber=event.payer in (payers.PLAN, payers.CREDITS))
        conversation.served(extra=event.payer == payers.CREDITS)
    elif isinstance(event, Response) and event.usage and event.report:
        subscriber = any(one.kind in ("five_hour", "seven_day") for one in event.report.shares)
        if subscriber != conversation.subscriber:
            conversation.bill_to(subscriber=subscriber)
            set_meta(check.db, "subscriber", subscriber)


def _take_report(check: Check) -> None:
    """Take in the app's own figures."""
    state, event, report = check.state, check.event, check.event.report
    if report is None:
        if not (check.agent or state.can.gates):
            state.conversation.note(event.model, event.window)
        return
    if report.context:
        state.conversation.measure(*report.context)
    if report.total is None:
        return
    run = state.tally.run
    went_back = bool(run and check.now_ms < run.since_ms)
    if run and went_back:  # The clock did, and the run's lines will with it.
        reconcile.set_run(check.db, state.session, run.since_ms, 0, check.now_ms)
    payer = state.payer(check.now_ms)
    changed = bool(state.tally.take_total(report.total, check.now_ms, payer)) or went_back
    if changed or isinstance(event, Response):
        record_run(check, reconciled=changed)


def record_run(check: Check, *, reconciled: bool) -> None:
    if run := check.state.tally.run:
        growth = min(run.growth, run.listed + run.excess)
        reconcile.set_run(check.db, check.state.session, run.since_ms, growth, check.now_ms)
        if reconciled:
            reconcile.reconcile(check.db, check.state.session)


def _lasts_ms(check: Check) -> int:
    return BOUND_HOLD_MS if check.state.can.gates else HOLD_MS


def _hold_of(check: Check, ticket: str, flight: Flight) -> guards.Hold:
    state, model = check.state, flight.model or check.state.conversation.model
    return guards.Hold(
        *(ticket, state.root, state.session, state.project),
        amount=flight.cost,
        expires_ms=flight.at_ms + _lasts_ms(check),
        at_most=flight.bound,
        process=state.process,
        app=state.app,
        provider=flight.provider or check.prices.provider(model) or payers.UNKNOWN,
        payer=flight.payer if state.can.gates else payers.UNKNOWN,
        agent=SIDE_CALLS if flight.kind else flight.agent,
        model=model,
        made_ms=flight.at_ms,
    )


def _with_surcharges(check: Check, model: str, usage: Usage, flight: Flight | None) -> Usage:
    """A response does not tell of fast mode or US inference, but they show in the total."""
    report = check.event.report
    charged = ((report and report.total) or 0) - (flight.total if flight else 0)
    kinds = [(False, False), (True, False), (False, True), (True, True)]
    if check.state.tally.flights:  # Another response's cost may be in the total, and look like one.
        main = [one.usage for one in facts.samples(check, "")[-1:]] or [Usage()]
        asked = main[0].fast or bool(flight and flight.fast)
        kinds = [kind for kind in kinds if kind[0] <= asked and kind[1] <= main[0].us]
    for fast, us in kinds:
        candidate = usage._replace(fast=fast, us=us)
        if abs(check.prices.price(model, candidate, check.now_ms).list_cost - charged) <= 2:
            return candidate
    own = facts.samples(check, check.agent)
    return (
        usage._replace(fast=own[-1].usage.fast, us=own[-1].usage.us)
        if own
        else usage._replace(fast=bool(flight and flight.fast))
    )
