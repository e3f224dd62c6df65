"""Call on the courier: the process that talks to a team's server, so that the guard need not.

A machine has one for each budget. It stays while a session spends from that budget, so the last
charges need no new process in the short time that Claude Code allows at exit. It holds the lock
on a file, its bell, and makes a round whenever the file grows; see `rounds.py`.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcp_cost.clock import SECOND_MS
from mcp_cost.features.team import link
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import is_on_disk
from mcp_cost.paths import plugin_root

if TYPE_CHECKING:
    from subprocess import Popen

PRESUMED_DEAD_MS = 30 * SECOND_MS
LOOK_EVERY_S = 0.01
FAILED = "the process that talks to its server cannot start; `mcp-cost team sync` says why"


def start_if_due(view: View, route: Route) -> None:
    due = rows.any_due(view.db, route.id, view.now_ms)
    if due and not link.load(view.db, route.id).backing_off(view.now_ms):
        start(view, route)


def start(view: View, route: Route) -> Popen[bytes] | None:
    """Ask for a round. Returns the courier's process, if there was none before."""
    if not is_on_disk(view.db):
        return None
    rows.retry_refused(view.db, route.id, view.now_ms)
    rows.postpone(view.db, route.id, view.now_ms + PRESUMED_DEAD_MS)
    link.ask_for_round(view.db, route.id, time.time_ns())
    with _bell(view, route) as bell:
        os.write(bell, b".")  # First, so that a courier that is just leaving still hears it.
        if not take(bell):
            return None
        os.ftruncate(bell, 0)
        link.set_starting(view.db, route.id, True)
        return _spawn(view, route, bell)


def is_busy(view: View, route: Route) -> bool:
    known = link.load(view.db, route.id)
    return known.round_ns < known.rung_ns


def has_failed(view: View, route: Route) -> bool:
    """Whether the last one to be started ended before it had sent anything."""
    if not link.load(view.db, route.id).starting:
        return False
    with _bell(view, route) as bell:
        return take(bell) and link.load(view.db, route.id).starting


def take(bell: int) -> bool:
    import fcntl  # Not at the top, as the terminal's commands also run on Windows.

    try:
        fcntl.flock(bell, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def let_go(bell: int) -> None:
    import fcntl

    fcntl.flock(bell, fcntl.LOCK_UN)


def await_round(view: View, route: Route, until_s: float) -> bool:
    """Ask for a round, and wait for its end until that reading of the monotonic clock."""
    asked_ns = time.time_ns()
    start(view, route)
    while link.load(view.db, route.id).round_ns < asked_ns:
        if time.monotonic() > until_s or not is_on_disk(view.db) or has_failed(view, route):
            return False
        time.sleep(LOOK_EVERY_S)
    return True


@contextlib.contextmanager
def _bell(view: View, route: Route) -> Iterator[int]:
    path = view.paths.state(f"team-{zlib.crc32(route.id.encode()):08x}.lock")
    bell = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)
    try:
        yield bell
    finally:
        os.close(bell)


def _spawn(view: View, route: Route, bell: int) -> Popen[bytes]:
    """Detached, as it must outlive a session that is ending. It inherits the bell's lock."""
    import subprocess

    if route.cycles:
        command = [sys.executable, "-SI", os.path.join(os.path.dirname(__file__), "__main__.py")]
    else:  # The driver is in the package's own environment.
        command = ["sh", os.path.join(plugin_root(), "hooks", "run.sh"), "cli", "team", "courier"]
    # On a pipe, where no process list shows the password.
    orders = json.dumps({"url": route.url, "budget": route.name, "unit": route.unit, "bell": bell})
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        env={**view.env, "MCP_COST_HOME": view.paths.home},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        pass_fds=[bell],
        start_new_session=True,
    )
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(orders.encode())
    return process
