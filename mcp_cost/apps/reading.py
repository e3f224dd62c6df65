"""When the guard reads transcripts. It is done before the lock is taken, as it can be slow."""

from __future__ import annotations

import os
import sys
import time

from mcp_cost import clock, guard
from mcp_cost.apps import prices
from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.clock import MINUTE_MS
from mcp_cost.config import layers
from mcp_cost.core import events
from mcp_cost.core.events import Event, LoopEnd, ToolResults
from mcp_cost.guard.check import Check
from mcp_cost.ledger import scan, sources
from mcp_cost.ledger.db import connect, get_meta, set_meta
from mcp_cost.paths import Paths

# A response's lines follow the end of its stream by about 100 ms.
LINE_WAIT_S = 1.0
RESCAN_MS = 10 * MINUTE_MS
_BRIEF_S, _BRIEF_BYTES, _BRIEF_FILES = 0.05, 2**22, 50
_TAIL_BYTES = 2**18


# An app that reports spend as it happens needs the transcript only when nobody is waiting.
_READ_WHEN_GATED = (events.TurnEnd, events.SessionEnd)
_NEVER_READ = (
    *(events.ToolCall, events.ToolFailure, events.SettingsChange),
    *(events.Dialog, events.DialogAnswer),
)


def catch_up(check: Check, *, attaching: bool, on_disk: bool, scans: bool) -> None:
    state = check.state
    if state.can.gates:
        state_suffices = not on_disk and state.tally.run
        due = (attaching or check.at(*_READ_WHEN_GATED)) and not state_suffices
    else:
        await_line(check.event)
        due = attaching or not check.at(*_NEVER_READ)
    if due and state.transcript:
        own = transcripts.of_session(state.transcript)
        scan.read_files(check.db, check.prices, own, check.now_ms)
    if scans and on_disk and check.at(events.SessionStart):
        catch_up_briefly(check)


def await_line(event: Event) -> None:
    """Where no response is reported: wait until the one that called these tools is on disk."""
    if isinstance(event, ToolResults) and event.calls:
        await_call(event.transcript, event.agent, event.calls[-1].id, LINE_WAIT_S)
    elif isinstance(event, LoopEnd) and event.sent_back:
        time.sleep(0.15)  # The last line has no id to look for.


def await_call(transcript: str, agent: str, call_id: str, wait_s: float) -> None:
    deadline = time.monotonic() + wait_s
    reach = _TAIL_BYTES
    while call_id and time.monotonic() < deadline:
        own = [transcript]
        if agent:
            own = [p for p in transcripts.of_session(transcript) if p.endswith(f"-{agent}.jsonl")]
        if any(_ends_with_call(path, call_id.encode(), reach) for path in own):
            return
        reach = min(4 * reach, 16 * _TAIL_BYTES)  # A large result may lie after the id.
        time.sleep(0.01)


def catch_up_briefly(check: Check) -> None:
    """Read other sessions' new lines if that takes no time to speak of."""
    if any("**" in pattern for pattern in sources.patterns(check.paths)):
        return  # There is no telling how long the search for its folders would take.
    deadline, changed, size = time.monotonic() + _BRIEF_S, [], 0
    for path in sources.transcripts(check.paths):
        for file in scan.unread(check.db, [path]):
            changed.append(path)
            size += scan.bytes_to_go(file)
        if size > _BRIEF_BYTES or len(changed) > _BRIEF_FILES or time.monotonic() > deadline:
            return
    scan.read_files(check.db, check.prices, changed, check.now_ms)
    set_meta(check.db, "scanned_ms", check.now_ms)
    set_meta(check.db, "scan_started_ms", check.now_ms)


def scan_history_soon(check: Check) -> None:
    """A longer history is read by a process of their own, so no prompt waits."""
    if abs(check.now_ms - get_meta(check.db, "scan_started_ms", 0)) < RESCAN_MS:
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
    from mcp_cost.ledger import history

    paths, now_ms = Paths(os.environ), clock.now_ms()
    table = prices.load(paths, layers.load(paths, os.environ))
    history.catch_up(connect(paths.ledger, now_ms), table, paths, now_ms, parallel=False)


def _ends_with_call(path: str, call_id: bytes, reach: int) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - reach))
            tail = file.read(reach)
    except OSError:
        return False
    return call_id in tail[: tail.rfind(b"\n") + 1]
