"""Without the relay, the status line is the one source of Claude Code's total and allowance."""

from __future__ import annotations

from typing import Any

from mcp_cost.apps import reading
from mcp_cost.apps.claude_code.history.transcripts import Transcripts
from mcp_cost.core.usage import count
from mcp_cost.fields import object_of, text_of
from mcp_cost.guard import listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, copies, reconcile, sessions, totals
from mcp_cost.ledger.db import Transaction, get_meta, set_meta
from mcp_cost.money import MAX_USD, microcents


def take_in(view: View, given: dict[str, Any]) -> None:
    db, state = view.db, view.state
    if transcript := text_of(given, "transcript_path"):
        reading.read_session(
            db, view.prices, Transcripts(view.env), state.session, transcript, view.now_ms
        )
    if not state.way:  # No hook says when the step began, but the lines just read do.
        state.step.date(sessions.last_prompt(db, state.session))
    answered = bool(count(object_of(given, "prompt_cache").get("requests")))  # In this process.
    _book_total(view, object_of(given, "cost").get("total_cost_usd"), answered=answered)
    limits = object_of(given, "rate_limits")
    subscriber = bool(limits.get("five_hour") or limits.get("seven_day"))
    if subscriber or answered:  # Before a response, a subscriber has no limits to show either.
        state.conversation.bill_to(subscriber=subscriber)
        if subscriber != get_meta(db, "subscriber", False):
            set_meta(db, "subscriber", subscriber)
    if limits:
        listeners.gather("take_shares", view, limits)


def _book_total(view: View, usd: object, *, answered: bool) -> None:
    db, session = view.db, view.state.session
    if not (session and isinstance(usd, (int, float)) and 0 < usd <= MAX_USD):
        return
    last = charges.latest(db, session, None, 1)
    if not last and copies.owners(db, session):
        return  # A fork that has spent nothing of its own.
    # Before its first response, a resumed or forked session shows the total it was left with.
    # That is booked as if written at exit, so none of it is dated now.
    live = answered or not last
    known = totals.totals(db, session)
    if any(total >= microcents(usd) and (live or not was_live) for _, total, was_live in known):
        return
    at_ms = view.now_ms
    if not live or not known:
        # Nor is it known when the excess in the first total we see was spent.
        earlier_ms = totals.first_request_ms(db, session) if live else last[0].at_ms
        # A total dated before a relayed run would be taken not to include it.
        at_ms = max([earlier_ms or at_ms, *(run_ms for *_, run_ms in totals.runs(db, session))])
    with Transaction(db):
        sessions.note_project(db, session, view.state.project, view.now_ms)
        totals.add_total(db, session, microcents(usd), at_ms, live=live)
        reconcile.reconcile(db, session)
