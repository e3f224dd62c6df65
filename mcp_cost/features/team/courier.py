"""The process that talks to a team's server, so that the guard need not wait for it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from mcp_cost.clock import SECOND_MS
from mcp_cost.features.team import link
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import Backend
from mcp_cost.features.team.routes import Route
from mcp_cost.ledger.view import View
from mcp_cost.meter.prices import Prices
from mcp_cost.paths import Paths, plugin_root
from mcp_cost.store.db import Db, is_on_disk

if TYPE_CHECKING:
    from subprocess import Popen

PRESUMED_DEAD_MS = 30 * SECOND_MS


def start_if_due(view: View, route: Route) -> None:
    due = rows.any_due(view.db, route.id, view.now_ms)
    if due and not link.load(view.db, route.id).backing_off(view.now_ms):
        start(view, route)


def start(view: View, route: Route) -> Popen[bytes] | None:
    """Detached, as it must outlive a session that is ending."""
    if not is_on_disk(view.db):
        return None
    import subprocess

    rows.retry_refused(view.db, route.id, view.now_ms)
    rows.postpone(view.db, route.id, view.now_ms + PRESUMED_DEAD_MS)
    if route.cycles:
        command = [sys.executable, "-SI", os.path.join(os.path.dirname(__file__), "__main__.py")]
    else:  # The driver is in the package's own environment.
        command = ["sh", os.path.join(plugin_root(), "hooks", "run.sh"), "cli", "team", "courier"]
    # On a pipe, where no process list shows the password.
    orders = json.dumps({"url": route.url, "budget": route.name, "unit": route.unit})
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        env={**view.env, "MCP_COST_HOME": view.paths.home},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(orders.encode())
    return process


def run(
    db: Db, paths: Paths, route: str, backend: Backend, prices: Prices, now: Callable[[], int]
) -> None:
    import fcntl

    from mcp_cost.features.team.outbox import Sender
    from mcp_cost.features.team.sweep import sweep

    sender = Sender(db, route, backend, now)
    with open(os.open(paths.state("team.lock"), os.O_CREAT | os.O_WRONLY, 0o600)) as lock:
        # One at a time, or a slice that one was refused could be granted to the other, unused.
        fcntl.flock(lock, fcntl.LOCK_EX)
        reached = sender.drain()  # First, as a guard may be waiting.
        sweep(db, route, prices, now())
        if reached and sender.drain():
            sender.read_balance()
