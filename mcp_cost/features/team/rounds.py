"""The courier's work. A round sends the outbox, and then any stops and alerts."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.util import find_spec

from mcp_cost import clock
from mcp_cost.apps import prices as app_prices
from mcp_cost.config import layers
from mcp_cost.features.team import courier, link, sweep
from mcp_cost.features.team.backend import REFUSED, Backend, Outcome
from mcp_cost.features.team.outbox import Sender
from mcp_cost.features.team.routes import Route
from mcp_cost.ledger.db import Db, connect
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices

NO_DRIVER = "psycopg is not installed; install mcp-cost with its `team` extra"
_LISTEN_EVERY_S = 0.05
_STAY_IDLE_S = 300


class _NoDriver:
    """Waiting will not mend it, so it is a refusal."""

    def _refuse(self, *_: object, **__: object) -> Outcome:
        return Outcome(REFUSED, "NO_DRIVER", NO_DRIVER)

    reserve = commit = release = record = balance = _refuse


@contextmanager
def backend_of(route: Route) -> Iterator[Backend]:
    """The Cycles courier runs with nothing installed, so each imports only its own client."""
    if route.cycles:
        from mcp_cost.features.team.cycles import Cycles

        yield Cycles(route.cycles, route.unit)
    elif find_spec("psycopg"):
        from mcp_cost.features.team.postgres import Postgres

        with closing(Postgres(route.url, route.name)) as database:
            yield database
    else:
        yield _NoDriver()


def deliver(
    db: Db, paths: Paths, route: str, backend: Backend, prices: Prices, now: Callable[[], int]
) -> None:
    import fcntl

    sender = Sender(db, route, backend, now)
    with open(os.open(paths.state("team.lock"), os.O_CREAT | os.O_WRONLY, 0o600)) as lock:
        # One at a time, or a slice that one was refused could be granted to the other, unused.
        fcntl.flock(lock, fcntl.LOCK_EX)
        reached = sender.drain()  # First, as a guard may be waiting.
        sweep.sweep(db, route, prices, now())
        if reached and sender.drain():
            sender.read_balance()
    link.set_starting(db, route, False)


def conclude(db: Db, route: Route, began_ns: int) -> None:
    try:
        if route.url and find_spec("psycopg") and not link.load(db, route.id).outage:
            from mcp_cost.features.team import alerts

            alerts.announce(db, route)
    finally:
        link.end_round(db, route.id, began_ns)


def attend(route: Route, bell: int | None) -> None:
    """Make a round at each ring, and when a session's process ends, until no session is left."""
    paths = Paths(os.environ)
    # A thread of its own, so that no request waits behind a slow webhook.
    with ThreadPoolExecutor(1) as afterwards:
        if bell is None:  # A session that began under the first version rings none.
            _round(paths, route, afterwards)
            return
        while True:
            rung = os.fstat(bell).st_size
            watched = _round(paths, route, afterwards)
            if watched and _is_needed(bell, rung, watched):
                continue
            courier.let_go(bell)
            # Whoever rang just now may have found the lock taken, and left it to this one.
            if not (_has_rung(bell, rung) and courier.take(bell)):
                return


def _round(paths: Paths, route: Route, afterwards: ThreadPoolExecutor) -> set[int]:
    """Returns the processes to stay for. The ledger is opened afresh, as it may be replaced."""

    def finish(began_ns: int) -> None:
        with closing(connect(paths.ledger, clock.now_ms())) as db:
            conclude(db, route, began_ns)

    began_ns = time.time_ns()
    prices = app_prices.load(paths, layers.load(paths, os.environ))
    with closing(connect(paths.ledger, clock.now_ms())) as db:
        with backend_of(route) as backend:
            deliver(db, paths, route.id, backend, prices, clock.now_ms)
        afterwards.submit(finish, began_ns)
        if link.load(db, route.id).refusal:
            return set()  # The next courier may be given a password that works.
        return {int(name.partition(":")[0]) for name in sweep.open_processes(db, route.id)}


def _is_needed(bell: int, rung: int, watched: set[int]) -> bool:
    """Wait for a reason to make another round."""
    leave_s = time.monotonic() + _STAY_IDLE_S
    while os.fstat(bell).st_nlink and time.monotonic() < leave_s:
        if _has_rung(bell, rung) or not all(map(_exists, watched)):
            return True
        time.sleep(_LISTEN_EVERY_S)
    return False


def _has_rung(bell: int, rung: int) -> bool:
    seen = os.fstat(bell)
    return seen.st_size > rung and seen.st_nlink > 0


def _exists(pid: int) -> bool:
    """Far cheaper than `processes.is_running`, which the sweep asks before it acts."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
