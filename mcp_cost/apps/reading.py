"""When histories are read: all of them for a report, and a session's own for its guard."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping
from math import inf

from mcp_cost import apps, clock, guard
from mcp_cost.apps import prices
from mcp_cost.clock import MINUTE_MS
from mcp_cost.config import layers
from mcp_cost.core import events
from mcp_cost.core.events import LoopEnd, ToolResults
from mcp_cost.guard import facts, saving
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import booking, guards, scan, sessions
from mcp_cost.ledger.db import Db, Transaction, connect, get_meta, set_meta
from mcp_cost.ledger.history import History
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices

# A response's lines follow the end of its stream by about 100 ms, and on a busy machine by seconds.
LINE_WAIT_S = 5.0
RESCAN_MS = 10 * MINUTE_MS
_RESCAN_UNFINISHED_MS = 10_000
_BRIEF_S, _BRIEF_BYTES, _BRIEF_FILES = 0.05, 2**22, 50
_TAIL_BYTES = 2**18
# The longest that one event spends reading. A process of its own reads the rest.
EVENT_S = 1.0

# An app that reports spend as it happens needs its history only when nobody is waiting.
_READ_WHEN_GATED = (events.TurnEnd, events.SessionEnd)
_NEVER_READ = (
    *(events.ToolCall, events.ToolFailure, events.SettingsChange),
    *(events.Dialog, events.DialogAnswer),
)


def histories(env: Mapping[str, str]) -> list[History]:
    return [app.history(env) for app in apps.every()]


def history_of(app: str, env: Mapping[str, str]) -> History | None:
    """None for what keeps no history, such as a script behind the proxy."""
    return apps.named(app).history(env) if app in apps.NAMES else None


def read_all(
    db: Db,
    table: Prices,
    env: Mapping[str, str],
    now_ms: int,
    *,
    deadline: float = inf,
    readers: scan.Readers | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> bool:
    """Book whatever is new in every app's history. Returns whether there was time for it all.

    `progress` is given the bytes read and the bytes in all.
    """
    found = [(one, scan.unread(db, one, one.files())) for one in histories(env)]
    done, total = 0, sum(file.size for _, files in found for file in files)

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(min(done, total), total)

    for history, files in found:
        if not scan.read(
            db, table, history, files, now_ms, deadline=deadline, readers=readers, progress=advance
        ):
            return False
    booking.reprice(db, table)
    set_meta(db, "scanned_ms", now_ms)
    return True


def read_session(
    db: Db,
    table: Prices,
    history: History | None,
    session: str,
    transcript: str,
    now_ms: int,
    deadline: float = inf,
) -> bool:
    if history is None:
        return True
    files = scan.unread(db, history, history.of_session(session, transcript))
    return scan.read(db, table, history, files, now_ms, deadline=deadline)


def read_own(view: View, within_s: float = EVENT_S) -> bool:
    """Book what the viewed session's history has gained. Returns whether there was time."""
    state, deadline = view.state, time.monotonic() + within_s
    history = history_of(state.app, view.env)
    return read_session(
        view.db, view.prices, history, state.session, state.transcript, view.now_ms, deadline
    )


def catch_up(check: Check, *, attaching: bool, on_disk: bool, scans: bool) -> None:
    """The guard's own reading. It is done before the lock is taken, as it can be slow."""
    state = check.state
    if attaching:
        with Transaction(check.db):
            sessions.note_guarded(check.db, state.session, state.app)
    if state.can.gates:
        state_suffices = not on_disk and state.tally.run
        due = (attaching or check.at(*_READ_WHEN_GATED)) and not state_suffices
    else:
        await_line(check)
        due = attaching or not check.at(*_NEVER_READ)
    if due and not read_own(check) and on_disk and scans:
        scan_history_soon(check, _RESCAN_UNFINISHED_MS)
    if scans and on_disk and check.at(events.SessionStart):
        catch_up_briefly(check)
    if isinstance(check.event, events.Spend) and check.event.repeated:
        _end_served_holds(check)


def _end_served_holds(check: Check) -> None:
    """A session that is told of no response keeps its hold until its tools have ended. One of them
    may be the very run that waits, so whoever waits looks for the response's line."""
    db, holds = check.db, guards.request_holds(check.db)
    for session in {hold.session for hold in holds} - {check.state.session}:
        state = saving.loads(guards.state(db, session))
        if state and not state.can.gates:
            holder = View(db, check.paths, check.env, check.prices, state, check.now_ms)
            read_own(holder)
            for ticket in state.tally.flights.keys() - facts.in_flight(holder).keys():
                with Transaction(db):
                    guards.drop_hold(db, ticket)


def await_line(check: Check) -> None:
    """Where no response is reported: wait until the one that called these tools is on disk."""
    event = check.event
    if isinstance(event, ToolResults) and event.calls and os.path.exists(check.state.transcript):
        await_call(check, event.agent, event.calls[-1].id, LINE_WAIT_S)
    elif isinstance(event, LoopEnd) and event.sent_back:
        time.sleep(0.15)  # The last line has no id to look for.


def await_call(view: View, agent: str, call_id: str, wait_s: float) -> None:
    deadline = time.monotonic() + wait_s
    reach, state = _TAIL_BYTES, view.state
    history = history_of(state.app, view.env)
    while history and call_id and time.monotonic() < deadline:
        own = [state.transcript]
        if agent:
            own = [p for p in history.of_session(state.session, state.transcript) if agent in p]
        if any(_ends_with_call(path, call_id.encode(), reach) for path in own):
            return
        reach = min(4 * reach, 16 * _TAIL_BYTES)  # A large result may lie after the id.
        time.sleep(0.01)


def catch_up_briefly(check: Check) -> None:
    """Read other sessions' new lines if that takes no time to speak of."""
    every = histories(check.env)
    if any(history.is_slow_to_find() for history in every):
        return
    deadline, size, count = time.monotonic() + _BRIEF_S, 0, 0
    changed: list[tuple[History, list[scan.Unread]]] = [(history, []) for history in every]
    for history, files in changed:
        for path in history.files():
            for file in scan.unread(check.db, history, [path]):
                files.append(file)
                size, count = size + file.size, count + 1
            if size > _BRIEF_BYTES or count > _BRIEF_FILES or time.monotonic() > deadline:
                return
    deadline = time.monotonic() + EVENT_S
    for history, files in changed:
        if not scan.read(check.db, check.prices, history, files, check.now_ms, deadline=deadline):
            return
    set_meta(check.db, "scanned_ms", check.now_ms)
    set_meta(check.db, "scan_started_ms", check.now_ms)


def scan_history_soon(check: Check, every_ms: int = RESCAN_MS) -> None:
    """A longer history is read by a process of its own, so no prompt waits."""
    if abs(check.now_ms - get_meta(check.db, "scan_started_ms", 0)) < every_ms:
        return
    set_meta(check.db, "scan_started_ms", check.now_ms)
    import subprocess

    entry = os.path.join(os.path.dirname(guard.__file__), "__main__.py")
    quiet = subprocess.DEVNULL
    subprocess.Popen(
        [sys.executable, "-SI", entry, "scan"],
        env=check.env,
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )


def scan_history() -> None:
    """On one core, and not at a lower priority: it holds the write lock from time to time."""
    paths, now_ms = Paths(os.environ), clock.now_ms()
    table = prices.load(paths, layers.load(paths, os.environ))
    read_all(connect(paths.ledger, now_ms), table, os.environ, now_ms)


def _ends_with_call(path: str, call_id: bytes, reach: int) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - reach))
            tail = file.read(reach)
    except OSError:
        return False
    return call_id in tail[: tail.rfind(b"\n") + 1]
