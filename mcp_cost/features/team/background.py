"""Start and wake the process that talks to a team's server, so that the guard need not.

A machine has one for each budget. It stays while a session spends from that budget, so the last
charges need no new process in the short time that an app allows at exit. It holds the lock on a
file, and makes a round whenever that file grows; see `rounds.py`.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
import zlib
from collections.abc import Iterator

from mcp_cost.clock import SECOND_MS
from mcp_cost.features.team import known, outbox
from mcp_cost.features.team.backend import SCHEMA
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import Db, is_on_disk
from mcp_cost.paths import plugin_root

PRESUMED_DEAD_MS = 30 * SECOND_MS
LOOK_EVERY_S = 0.01
FAILED = "the process that talks to its server cannot start; `mcp-cost team sync` says why"


def start(view: View, budget: SharedBudget) -> None:
    """Ask for a round."""
    if not is_on_disk(view.db):
        return
    outbox.retry_refused(view.db, budget.id, view.now_ms)
    outbox.postpone(view.db, budget.id, view.now_ms + PRESUMED_DEAD_MS)
    known.change(view.db, budget.id, wanted_ns=time.time_ns())
    with _lock_file(view, budget) as lock:
        os.write(lock, b".")  # First, so that a process that is just leaving still sees it.
        if take(lock):
            os.ftruncate(lock, 0)
            known.change(view.db, budget.id, starting=True)
            _spawn(view, budget, lock)


def start_if_due(view: View, budget: SharedBudget) -> None:
    due = outbox.any_due(view.db, budget.id, view.now_ms)
    if due and not known.load(view.db, budget.id).backing_off(view.now_ms):
        start(view, budget)


def await_round(view: View, budget: SharedBudget, until_s: float) -> bool:
    """Ask for a round, and wait for its end until that reading of the monotonic clock."""
    asked_ns = time.time_ns()
    start(view, budget)
    while known.load(view.db, budget.id).round_ns < asked_ns:
        if time.monotonic() > until_s or not is_on_disk(view.db) or has_failed(view, budget):
            return False
        time.sleep(LOOK_EVERY_S)
    return True


def has_work(view: View, budget: SharedBudget) -> bool:
    heard = known.load(view.db, budget.id)
    return heard.round_ns < heard.wanted_ns or bool(outbox.next_to_send(view.db, budget.id))


def has_failed(view: View, budget: SharedBudget) -> bool:
    """Whether the last one to be started ended before it had sent anything."""
    if not known.load(view.db, budget.id).starting:
        return False
    with _lock_file(view, budget) as lock:
        return take(lock) and known.load(view.db, budget.id).starting


def ledger_file(db: Db) -> str:
    """While the ledger cannot be written, the guard works on a copy, and so must we."""
    return str(db.execute("PRAGMA database_list").fetchone()[2])


def take(lock: int) -> bool:
    import fcntl  # Not at the top, as the terminal's commands also run on Windows.

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _lock_file(view: View, budget: SharedBudget) -> Iterator[int]:
    # A name for each schema, or a process that an older session keeps alive would do our sending.
    ledger = ledger_file(view.db)
    name = zlib.crc32(f"{SCHEMA} {os.path.basename(ledger)} {budget.id}".encode())
    path = os.path.join(os.path.dirname(ledger), f"team-{name:08x}.lock")
    lock = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)
    try:
        yield lock
    finally:
        os.close(lock)


def _spawn(view: View, budget: SharedBudget, lock: int) -> None:
    """Detached, as it must outlive a session that is ending. It inherits the lock."""
    import subprocess  # Slow to import, and most events start nothing.

    if budget.cycles:
        command = [sys.executable, "-SI", os.path.join(os.path.dirname(__file__), "__main__.py")]
    else:  # The driver is in the package's own environment.
        run = os.path.join(plugin_root(), "hooks", "run.sh")
        command = ["sh", run, "cli", "team", "background"]
    # On a pipe, where no process list shows the password.
    orders = {"url": budget.url, "budget": budget.name, "unit": budget.unit, "lock": lock}
    process = subprocess.Popen(
        command,
        env={**view.env, "MCP_COST_HOME": view.paths.home},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    )
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps({**orders, "ledger": ledger_file(view.db)}).encode())
