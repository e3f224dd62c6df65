"""Charge what sessions left unsettled: those that ended, and those that were killed."""

from __future__ import annotations

import os

from mcp_cost import processes
from mcp_cost.apps import reading
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.features.team import calls, outbox
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import Account
from mcp_cost.ledger import sessions
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.providers.prices import Prices


def sweep(db: Db, route: str, prices: Prices, now_ms: int) -> None:
    for session in rows.unswept_sessions(db, route):
        _account(db, route, session, prices, now_ms)
    for job in rows.of_kind(db, route, outbox.CALL):
        if _gone(job.body["process"], job.body["at_ms"], now_ms):
            ran = calls.succeeded(job.body["transcript"], job.body["call_id"])
            with Transaction(db):
                if rows.job(db, route, job.key) == job:
                    # Another session's hold is never released: it expires.
                    (calls.charge if ran else rows.remove)(db, job)
    rows.prune_accounts(db, now_ms)


def open_processes(db: Db, route: str) -> set[str]:
    """Those of the sessions that may yet spend."""
    accounts = (Account.load(db, route, session) for session in rows.unswept_sessions(db, route))
    return {account.process for account in accounts if account and account.process}


def _account(db: Db, route: str, session: str, prices: Prices, now_ms: int) -> None:
    seen = Account.load(db, route, session)
    if seen is None or not (seen.until_ms or _gone(seen.process, seen.saved_ms, now_ms)):
        return
    # It may hold a last response that no guard heard of.
    history = reading.history_of(sessions.app(db, session), os.environ)
    reading.read_session(db, prices, history, session, seen.transcript, now_ms)
    with Transaction(db):
        account = Account.load(db, route, session)
        if account and account.version == seen.version:  # Else it was resumed meanwhile.
            until_ms = account.until_ms or min(now_ms, account.saved_ms + HOUR_MS)
            account.count(rows.spend_by_model(db, session, account.since_ms, until_ms))
            account.close(until_ms)
            account.save(now_ms, swept=True)


def _gone(process: str, seen_ms: int, now_ms: int) -> bool:
    return not processes.is_running(process) if process else now_ms - seen_ms > DAY_MS
