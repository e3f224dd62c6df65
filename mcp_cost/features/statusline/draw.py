"""`mcp-cost statusline`: learn what Claude Code's JSON has to tell, and draw the full line."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from collections.abc import Mapping
from typing import Any

from mcp_cost import clock
from mcp_cost.controls.context import context_size
from mcp_cost.controls.sessions import view_of
from mcp_cost.core.usage import count
from mcp_cost.core.windows import MEASURED, Window, left
from mcp_cost.errors import UserError
from mcp_cost.features.statusline import intake, words
from mcp_cost.fields import object_of, text_of
from mcp_cost.files import MAX_SMALL_FILE_BYTES
from mcp_cost.guard import listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import connect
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
                intake.take_in(view, given)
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
