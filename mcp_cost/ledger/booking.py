"""Book requests exactly once, whether the transcript or the relay tells of them first."""

from __future__ import annotations

from mcp_cost.apps.claude_code.history.lines import REFRESH_KEY, Facts, Request, keep
from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core.usage import Usage
from mcp_cost.ledger import branches, charges, copies, folders, forks, reconcile, sessions, totals
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.providers.prices import Prices


def book_facts(db: Db, prices: Prices, found: list[Facts]) -> None:
    """Book stretches of transcripts. Booking one again changes nothing."""
    touched: set[str] = set()
    requests: dict[str, dict[str, Request]] = {}
    for facts in found:
        _note(db, facts)
        touched.update(entry[0] for entry in facts.prompts)
        touched.update(entry[0] for entry in facts.totals)
        for session, own in facts.requests.items():
            merged = requests.setdefault(session, {})
            if merged.keys().isdisjoint(own.keys()):  # Nearly always.
                merged.update(own)
            else:
                for key, request in own.items():
                    keep(requests, session, key, request)
    branches.add(db, [row for facts in found for row in facts.branches])
    sessions.add_prompts(db, [row for facts in found for row in facts.prompts])
    sessions.add_uses(db, [(key, *use) for facts in found for key, use in facts.uses.items()])
    for session, own in sorted(requests.items()):
        touched |= _book_requests(db, prices, session, own)
        touched |= forks.settle_ownership(db, session)
    for session in sorted(touched):
        reconcile.reconcile_with_forks(db, session)
    folders.place(db)  # Now, while a short-lived worktree is still there.


def book_relayed(db: Db, row: Charge) -> None:
    """Book a response that the relay saw. It has no message id, so its key is the ticket."""
    if not charges.has_ticket(db, row.key) and not charges.attach_ticket(db, row, row.at_ms):
        charges.add(db, [row._replace(ticket=row.key)])


def reprice(db: Db, prices: Prices) -> None:
    """Replace the estimates for models whose price has become known."""
    for model in charges.unpriced_models(db):
        while prices.knows(model) and (rows := charges.unpriced(db, model, 2000)):
            with Transaction(db):
                for row in rows:
                    price = prices.price(model, row.usage, row.at_ms)
                    charges.set_price(db, row, price.cost)


def _note(db: Db, facts: Facts) -> None:
    """What is known of the sessions themselves."""
    for session, (at_ms, path) in facts.projects.items():
        sessions.note_project(db, session, path, at_ms)
    for session, at_ms in facts.births.items():
        sessions.note_birth(db, session, at_ms)
    for session, at_ms in facts.compactions:
        sessions.note_compaction(db, session, at_ms)
    for (session, agent), agent_type in facts.agent_types.items():
        sessions.note_agent(db, session, agent, agent_type)
    for session, at_ms in facts.unmetered.items():
        sessions.note_unmetered(db, session, at_ms)
    for session, at_ms, total in facts.totals:
        totals.add_total(db, session, total, at_ms)


def _book_requests(db: Db, prices: Prices, session: str, requests: dict[str, Request]) -> set[str]:
    """Book one session's requests, and return the sessions whose charges changed."""
    known = charges.by_key(db, list(requests))
    project = sessions.project(db, session)
    relayed = charges.any_awaiting_line(db, session)
    rows: list[tuple[object, ...]] = []
    copied, touched, amounts = [], {session}, prices.amounts
    for key, (rank, agent, context, passes, requested) in requests.items():
        owner, folder, at_ms, ticket = session, project, rank[3], None
        if old := known.get(key):
            if old.session != session:
                copied.append((session, key))
            if rank <= (old.output, old.final, not old.agent, old.at_ms):
                continue
            charges.remove(db, key)
            touched.add(old.session)
            owner, folder, ticket = old.session, old.project, old.ticket
            if owner != session:
                # A copy may hold the final line first. One stamped afresh does not move it.
                agent, at_ms = old.agent, at_ms if at_ms - old.at_ms < HOUR_MS else old.at_ms
        if relayed and not ticket:
            ticket = _take_ticket(db, session, agent, Usage(*passes[0][1]), at_ms)
        kind, part = "refresh" if key.startswith(REFRESH_KEY) else "request", 0
        for model, usage, in_cli_total in passes:
            cost, listed, priced = amounts(model, usage, at_ms, requested)
            fresh, output, read, short, hour, searches, fast, us = usage
            # The fields of Charge. sqlite3 binds an int directly, but a bool by way of adapters.
            rows.append((
                key, part, kind, owner, agent, folder, at_ms, model,
                fresh, output, read, short, hour, searches, +fast, +us,
                context, +rank[1], cost, listed if in_cli_total else 0, +priced, ticket,
            ))  # fmt: skip
            part, requested, ticket = part + 1, "", None
    charges.add(db, rows)
    if copied:
        copies.add(db, copied, {known[key].session for _, key in copied})
    return touched


def _take_ticket(db: Db, session: str, agent: str, usage: Usage, at_ms: int) -> str | None:
    """Remove the relay's stand-in for this request, if there is one."""
    latest_ms = at_ms + MINUTE_MS  # A stand-in is dated before its line, clocks willing.
    stand_in = charges.awaiting_line(db, session, agent, usage, latest_ms)
    if stand_in is None:
        return None
    charges.remove(db, stand_in.key)
    return stand_in.key
