"""Book requests exactly once, whether the transcript or the relay tells of them first."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.ledger import forks, reconcile
from mcp_cost.meter.lines import Facts, Request
from mcp_cost.meter.prices import Prices
from mcp_cost.store import charges, copies, sessions, totals
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import Db, Transaction


def book_facts(db: Db, prices: Prices, facts: Facts) -> None:
    """Book one stretch of a transcript. Booking it again changes nothing."""
    with Transaction(db):
        for session, (at_ms, path) in facts.projects.items():
            sessions.note_project(db, session, path, at_ms)
        for session, at_ms in facts.births.items():
            sessions.note_birth(db, session, at_ms)
        for session, at_ms in facts.compactions:
            sessions.note_compaction(db, session, at_ms)
        for (session, agent), agent_type in facts.agent_types.items():
            sessions.note_agent(db, session, agent, agent_type)
        sessions.add_prompts(db, facts.prompts)
        sessions.add_uses(db, [(key, *use) for key, use in facts.uses.items()])
        for session, at_ms, total in facts.totals:
            totals.add_total(db, session, total, at_ms)

        touched = {entry[0] for entry in facts.prompts} | {entry[0] for entry in facts.totals}
        for session in sorted({session for _, session in facts.requests}):
            own = [r for r in facts.requests.values() if r.session == session]
            touched |= _book_requests(db, prices, session, own)
            touched |= forks.settle_ownership(db, session)
        for session in sorted(touched):
            reconcile.reconcile_with_forks(db, session)


def book_relayed(db: Db, prices: Prices, request: Request, project: str) -> None:
    """Book a response that the relay saw. It has no message id, so its key is the ticket."""
    if charges.has_ticket(db, request.key):
        return
    row = _rows(prices, request, project, request.key)[0]
    if not charges.attach_ticket(db, row, request.at_ms):
        charges.add(db, [row])


def reprice(db: Db, prices: Prices) -> None:
    """Replace the estimates for models whose price has become known."""
    for model in charges.unpriced_models(db):
        while prices.knows(model) and (rows := charges.unpriced(db, model, 2000)):
            with Transaction(db):
                for row in rows:
                    price = prices.price(model, row.usage, row.at_ms)
                    charges.set_price(db, row, price.cost)


def _book_requests(db: Db, prices: Prices, session: str, requests: list[Request]) -> set[str]:
    """Book one session's requests, and return the sessions whose charges changed."""
    known = charges.by_key(db, [request.key for request in requests])
    project = sessions.project(db, session)
    relayed = charges.any_awaiting_line(db, session)
    rows, copied, touched = [], [], {session}
    for request in requests:
        old = known.get(request.key)
        if old and old.session != session:
            copied.append((session, request.key))
        if old and request.rank <= (old.output, old.final, not old.agent, old.at_ms):
            continue
        ticket = old.ticket if old else None
        if old:
            charges.remove(db, old.key)
            touched.add(old.session)
        if relayed and not ticket:
            ticket = _take_ticket(db, request)
        if old and old.session != session:
            # A copy may hold the final line first. One stamped afresh does not move the request.
            at_ms = request.at_ms if request.at_ms - old.at_ms < HOUR_MS else old.at_ms
            request = request._replace(session=old.session, agent=old.agent, at_ms=at_ms)
        rows += _rows(prices, request, old.project if old else project, ticket)
    charges.add(db, rows)
    if copied:
        copies.add(db, copied, {known[key].session for _, key in copied})
    return touched


def _take_ticket(db: Db, request: Request) -> str | None:
    """Remove the relay's stand-in for this request, if there is one."""
    usage = request.passes[0].usage
    latest_ms = request.at_ms + MINUTE_MS  # A stand-in is dated before its line, clocks willing.
    stand_in = charges.awaiting_line(db, request.session, request.agent, usage, latest_ms)
    if stand_in is None:
        return None
    charges.remove(db, stand_in.key)
    return stand_in.key


def _rows(prices: Prices, request: Request, project: str, ticket: str | None) -> list[Charge]:
    key, session, agent, at_ms, final, context, passes = request
    rows = []
    for part, (model, usage, in_cli_total) in enumerate(passes):
        cost, list_cost, known = prices.price(model, usage, at_ms)
        place = (key, part, "request", session, agent, project, at_ms, model)
        # sqlite3 binds an int directly, but searches for an adapter for each bool.
        state = (+usage.fast, +usage.us, context, +final)
        price = (cost, list_cost if in_cli_total else 0, +known, None if part else ticket)
        rows.append(tuple.__new__(Charge, place + usage[:6] + state + price))
    return rows
