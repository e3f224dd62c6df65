"""The background process's work. A round sends the outbox, and then posts any alerts."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.util import find_spec

from mcp_cost import clock, processes
from mcp_cost.apps import prices as app_prices
from mcp_cost.apps import reading
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.config import layers
from mcp_cost.features.team import account as accounts
from mcp_cost.features.team import alerts, background, known, outbox, tab, tool_calls
from mcp_cost.features.team.account import IDLE_MS, TeamAccount
from mcp_cost.features.team.backend import REFUSED, Backend, ServerAnswer
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.features.team.cycles import Cycles
from mcp_cost.guard import metering
from mcp_cost.ledger import guards
from mcp_cost.ledger.db import Db, Transaction, connect
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices

NO_DRIVER = "psycopg is not installed; install mcp-cost with its `team` extra"
_LISTEN_EVERY_S = 0.05


class _NoDriver:
    """Waiting will not mend it, so it is a refusal."""

    def _refuse(self, *_: object, **__: object) -> ServerAnswer:
        return ServerAnswer(REFUSED, "NO_DRIVER", NO_DRIVER)

    reserve = commit = release = record = balance = note = _refuse


def serve(budget: SharedBudget, ledger: str, lock: int) -> None:
    """Make a round when asked to, and when a session's process ends, while any is at work."""
    import fcntl  # Not at the top, as the terminal's commands also run on Windows.

    # A thread of its own, so that no request waits behind a slow webhook.
    with ThreadPoolExecutor(1) as afterwards:
        while True:
            asked = os.fstat(lock).st_size
            watched = _round(ledger, budget, afterwards)
            if watched and _is_needed(lock, asked, watched):
                continue
            if watched and os.fstat(lock).st_nlink:
                _round(ledger, budget, afterwards)  # The sessions are idle: give back their slices.
            fcntl.flock(lock, fcntl.LOCK_UN)
            # Whoever asked just now may have found the lock taken, and left it to this one.
            if not (_was_asked(lock, asked) and background.take(lock)):
                return


def deliver(db: Db, budget: str, backend: Backend, prices: Prices, now: Callable[[], int]) -> None:
    import fcntl

    sender = outbox.Sender(db, budget, backend, now)
    path = os.path.join(os.path.dirname(background.ledger_file(db)), "team.lock")
    with open(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)) as lock:
        # One at a time, or a slice that one was refused could be granted to the other, unused.
        fcntl.flock(lock, fcntl.LOCK_EX)
        reached = sender.drain()  # First, as a guard may be waiting.
        _sweep(db, budget, prices, now(), reached=reached)
        if reached and sender.drain():
            sender.read_balance()
    known.change(db, budget, starting=False)


def conclude(db: Db, budget: SharedBudget, began_ns: int) -> None:
    try:
        heard = known.load(db, budget.id)
        if budget.url and heard.posts_alerts and not heard.outage and find_spec("psycopg"):
            from mcp_cost.features.team.postgres import Postgres

            with closing(Postgres(budget.url, budget.name)) as database:
                alerts.post_due(database)
    finally:
        known.change(db, budget.id, round_ns=began_ns)


@contextmanager
def backend_of(budget: SharedBudget) -> Iterator[Backend]:
    if budget.cycles:
        yield Cycles(budget.cycles, budget.unit)
    elif find_spec("psycopg"):
        from mcp_cost.features.team.postgres import Postgres  # Its driver is an optional extra.

        with closing(Postgres(budget.url, budget.name)) as database:
            yield database
    else:
        yield _NoDriver()


def _round(ledger: str, budget: SharedBudget, afterwards: ThreadPoolExecutor) -> set[int]:
    """Returns the processes to stay for. The ledger is opened afresh, as it may be replaced."""

    def finish(began_ns: int) -> None:
        with closing(connect(ledger, clock.now_ms())) as db:
            conclude(db, budget, began_ns)

    began_ns, paths = time.time_ns(), Paths(os.environ)
    prices = app_prices.load(paths, layers.load(paths, os.environ))
    with closing(connect(ledger, clock.now_ms())) as db:
        with backend_of(budget) as backend:
            deliver(db, budget.id, backend, prices, clock.now_ms)
        afterwards.submit(finish, began_ns)
        if known.load(db, budget.id).refusal:
            return set()  # The next process may be given a password that works.
        running = (account.process for account in accounts.open_accounts(db, budget.id))
        return {int(name.partition(":")[0]) for name in running if name}


def _sweep(db: Db, budget: str, prices: Prices, now_ms: int, *, reached: bool) -> None:
    """Settle for the sessions that cannot: those that ended, were killed, or are idle."""
    for seen in accounts.open_accounts(db, budget):
        if seen.until_ms or _is_gone(seen.process, seen.saved_ms, now_ms):
            _close(db, seen, prices, now_ms)
        elif reached and now_ms - seen.saved_ms >= IDLE_MS:
            with Transaction(db):
                account = TeamAccount.load(db, budget, seen.session)
                at_work = any(hold.session == seen.session for hold in guards.holds(db, now_ms))
                if account and account.version == seen.version and not at_work:
                    account.rest()
                    account.save(now_ms)
    for job in outbox.jobs(db, budget, outbox.CALL):
        if _is_gone(job.body["process"], job.body["at_ms"], now_ms):
            ran = tool_calls.succeeded(job.body["transcript"], job.body["call_id"])
            with Transaction(db):
                if outbox.find(db, budget, job.key) == job:
                    # Another session's hold is never released: it expires.
                    (tool_calls.charge if ran else outbox.remove)(db, job)
    accounts.prune(db, now_ms)


def _close(db: Db, seen: TeamAccount, prices: Prices, now_ms: int) -> None:
    history = reading.history_of(
        seen.app, os.environ
    )  # It may hold a response that no guard heard.
    reading.read_session(db, prices, history, seen.session, seen.transcript, now_ms)
    with Transaction(db):
        metering.charge_for_the_dead(db, now_ms)
        account = TeamAccount.load(db, seen.route, seen.session)
        if account and account.version == seen.version:  # Else it was resumed meanwhile.
            until_ms = account.until_ms or min(now_ms, account.saved_ms + HOUR_MS)
            account.count(tab.of_session(db, seen.session, account.since_ms, until_ms))
            account.close(until_ms)
            account.save(now_ms, swept=True)


def _is_gone(process: str, seen_ms: int, now_ms: int) -> bool:
    return not processes.is_running(process) if process else now_ms - seen_ms > DAY_MS


def _is_needed(lock: int, asked: int, watched: set[int]) -> bool:
    """Wait for a reason to make another round."""
    leave_s = time.monotonic() + IDLE_MS / 1000
    while os.fstat(lock).st_nlink and time.monotonic() < leave_s:
        if _was_asked(lock, asked) or not all(map(_exists, watched)):
            return True
        time.sleep(_LISTEN_EVERY_S)
    return False


def _was_asked(lock: int, asked: int) -> bool:
    seen = os.fstat(lock)
    return seen.st_size > asked and seen.st_nlink > 0


def _exists(pid: int) -> bool:
    """Far cheaper than `processes.is_running`, which the sweep asks before it acts."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
