"""`mcp-cost statusline`: learn what Claude Code's JSON has to tell, and draw the full line."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from collections.abc import Mapping
from typing import Any

from mcp_cost import clock
from mcp_cost.apps import reading
from mcp_cost.apps.claude_code.history.transcripts import Transcripts
from mcp_cost.controls.context import context_size
from mcp_cost.controls.sessions import view_of
from mcp_cost.core.usage import count
from mcp_cost.core.windows import MEASURED, Window, left
from mcp_cost.errors import UserError
from mcp_cost.features.statusline import words
from mcp_cost.fields import object_of, text_of
from mcp_cost.files import MAX_SMALL_FILE_BYTES
from mcp_cost.guard import listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, copies, reconcile, sessions
from mcp_cost.ledger.db import Transaction, connect, get_meta, set_meta
from mcp_cost.money import MAX_USD, microcents
from mcp_cost.paths import Paths
from mcp_cost.providers.anthropic.usage import read_usage
from mcp_cost.text import printable

_LOCK_WAIT_S = 0.5
_MARGIN = 4  # Claude Code indents the line by two columns, and keeps two free after it.
_USAGE = "This draws Claude Code's status line. Set it up with `mcp-cost statusline install`."


def main() -> None:
    if sys.stdin.isatty():
        sys.exit(_USAGE)
    text = draw(sys.stdin.buffer.read(MAX_SMALL_FILE_BYTES + 1), os.environ, clock.now_ms())
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()
    os._exit(0)  # The ledger is closed, and unloading the modules would add a tenth to the time.


def draw(data: bytes, env: Mapping[str, str], now_ms: int) -> str:
    """A failure is drawn too: Claude Code shows nothing of a command that fails."""
    width = env.get("COLUMNS", "")
    columns = max(1, int(width[:6]) - _MARGIN) if width.isdecimal() and int(width[:6]) else 200
    try:
        given, paths = _read(data), Paths(env)
        db = connect(paths.ledger, now_ms, _LOCK_WAIT_S)
        try:
            project = text_of(object_of(given, "workspace"), "project_dir") or text_of(given, "cwd")
            view = view_of(db, paths, env, now_ms, text_of(given, "session_id", 200), project)
            if not view.state.can.gates or view.state.ended:
                _take_in(view, given)
            return words.full(view, _windows(view, given), columns, colour=not env.get("NO_COLOR"))
        finally:
            db.close()
    except UserError as error:
        return printable(f"mcp-cost: {error}", columns)
    except (sqlite3.Error, OSError) as error:
        return printable(f"mcp-cost: The ledger cannot be used ({error}).", columns)


def _read(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_SMALL_FILE_BYTES:
        raise UserError(f"The input is over the limit of {MAX_SMALL_FILE_BYTES:,} bytes.")
    try:
        given = json.loads(data)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise UserError("The input is not Claude Code's status-line JSON.")
    return given


def _windows(view: View, given: dict[str, Any]) -> list[Window]:
    """Claude Code's own figure for the context replaces ours, and is null after a compaction."""
    view.state.conversation.note(text_of(object_of(given, "model"), "id"))
    windows, context = listeners.windows(view), object_of(given, "context_window")
    if not context:
        return windows
    windows = [window for window in windows if window.key != "context"]
    own_size = count(context.get("context_window_size"))
    tokens = read_usage(object_of(context, "current_usage")).prompt
    percent = count(context.get("used_percentage"))
    tokens = tokens or percent * own_size // 100
    view.state.conversation.note(window=own_size)
    if tokens and (own_size or view.settings["context.limit"]):
        size = context_size(view, tokens, own_size)
        windows.append(Window("context", left(tokens, size), MEASURED, "status line"))
    elif percent:
        windows.append(Window("context", left(percent), MEASURED, "status line"))
    return windows


def _take_in(view: View, given: dict[str, Any]) -> None:
    """Without the relay, this is the one source of Claude Code's total and allowance."""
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
    known = reconcile.totals(db, session)
    if any(total >= microcents(usd) and (live or not was_live) for _, total, was_live in known):
        return
    at_ms = view.now_ms
    if not live or not known:
        # Nor is it known when the excess in the first total we see was spent.
        earlier_ms = reconcile.first_request_ms(db, session) if live else last[0].at_ms
        # A total dated before a relayed run would be taken not to include it.
        at_ms = max([earlier_ms or at_ms, *(run_ms for *_, run_ms in reconcile.runs(db, session))])
    with Transaction(db):
        sessions.note_project(db, session, view.state.project, view.now_ms)
        reconcile.add_total(db, session, microcents(usd), at_ms, live=live)
        reconcile.reconcile(db, session)
