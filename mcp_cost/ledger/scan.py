"""Bring the ledger up to date with the histories on disk, using spare cores for a long one."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

from mcp_cost.clock import MINUTE_MS
from mcp_cost.ledger import booking, decisions, folders, guards
from mcp_cost.ledger.db import Db, Snapshot, Transaction, tune_for_bulk
from mcp_cost.ledger.history import Bookmark, History, Stamp, Stretch
from mcp_cost.providers.prices import Prices
from mcp_cost.text import storable

PARALLEL_FROM_BYTES = 32 * 2**20
# A job is booked as soon as it is read, while it is still in the processor's cache.
JOB_BYTES = 4 * 2**20
# Each commit rewrites pages all over the index of keys, so jobs share one. But while a session is
# live, each job is committed alone, and its guard waits 15 ms or so at most.
LONGEST_WRITE_S = 0.5
LIVE_WITHIN_MS = 10 * MINUTE_MS
# A waiting guard polls for the lock, and would seldom hit the instant between two writes.
BREATHER_S = 0.003

Job = list[tuple[str, Bookmark]]
# Does the jobs, in any order. More may be added between one result and the next. An empty result
# means that the next may be a while.
Readers = Callable[[History, "deque[Job]"], Iterator[list[Stretch]]]


class Unread(NamedTuple):
    path: str
    bookmark: Bookmark
    stamp: Stamp

    @property
    def size(self) -> int:
        return max(0, self.stamp.size - self.bookmark.offset)


def bookmark(db: Db, path: str) -> Bookmark:
    query = "SELECT version, offset, place FROM files WHERE path = ?"
    return Bookmark(*db.execute(query, (storable(path),)).fetchone() or ())


def set_bookmark(db: Db, path: str, reached: Bookmark) -> None:
    db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (storable(path), *reached))


def unread(
    db: Db,
    history: History,
    paths: Iterable[str],
    bookmark_of: Callable[[Db, str], Bookmark] = bookmark,
) -> list[Unread]:
    """The files that changed since they were read."""
    with Snapshot(db):
        return [
            Unread(path, reached, stamp)
            for path in paths
            if (stamp := history.stamp(path))
            and (reached := bookmark_of(db, path)).version != stamp.version
        ]


def read(
    db: Db,
    prices: Prices,
    history: History,
    files: list[Unread],
    now_ms: int,
    *,
    deadline: float = inf,
    readers: Readers | None = None,
    progress: Callable[[int], None] | None = None,
) -> bool:
    """Book the files, until `time.monotonic()` passes the deadline. Returns whether all are read.

    `readers` are used only for a long history. `progress` is told of each further run of bytes.
    """
    if sum(file.size for file in files) < PARALLEL_FROM_BYTES or deadline < inf:
        readers = None
    else:
        tune_for_bulk(db)
    # Oldest first is quickest, as a parent precedes its forks. But a scan on one core is for a live
    # session, whose limits need today's spend first.
    files = sorted(files, key=lambda file: (file.stamp.changed_ms, file.path), reverse=not readers)
    jobs = deque(bundle(files, JOB_BYTES))
    results, wrote_s = (readers or _alone)(history, jobs), 0.0
    for first in results:
        if first:
            if (pause_s := wrote_s + BREATHER_S - time.monotonic()) > 0:
                time.sleep(pause_s)
            is_alone = readers and not guards.any_seen_since(db, now_ms - LIVE_WITHIN_MS)
            size = 0
            # The charges and the bookmarks move together, so an interrupted scan resumes.
            with Transaction(db):
                for stretches in _in_a_row(first, results, LONGEST_WRITE_S if is_alone else 0):
                    _book(db, prices, history, stretches, now_ms)
                    size += sum(stretch.size for stretch in stretches)
                    unfinished = [s for s in stretches if not s.bookmark.version]
                    jobs.extendleft([(s.path, s.bookmark)] for s in unfinished)
                folders.place(db)  # Now, while a short-lived worktree is still there.
            wrote_s = time.monotonic()
            if progress:
                progress(size)
        if jobs and time.monotonic() > deadline:
            return False
    return True


def _in_a_row(
    result: list[Stretch], others: Iterator[list[Stretch]], seconds: float
) -> Iterator[list[Stretch]]:
    """One result, and those that follow it for so long. A lull ends it, to free the write lock."""
    until_s = time.monotonic() + seconds
    while result:
        yield result
        result = next(others, []) if time.monotonic() < until_s else []


def bundle(files: Iterable[Unread], job_bytes: int) -> Iterator[Job]:
    job: Job = []
    size = 0
    for file in files:
        job.append(file[:2])
        size += max(file.size, job_bytes // 100)  # Opening a file takes time too.
        if size >= job_bytes:
            yield job
            job, size = [], 0
    if job:
        yield job


def in_processes(history: History, jobs: deque[Job]) -> Iterator[list[Stretch]]:
    """Readers for the terminal. They need the installed packages."""
    from mcp_cost.ledger.readers import in_parallel  # Too slow for a hook to import.

    return in_parallel(jobs, partial(_do, history.read_quickly))


def _alone(history: History, jobs: deque[Job]) -> Iterator[list[Stretch]]:
    while jobs:
        yield _do(history.read, jobs.popleft())


def _do(read_one: Callable[[str, Bookmark], Stretch | None], job: Job) -> list[Stretch]:
    return [stretch for file in job if (stretch := read_one(*file))]


def _book(db: Db, prices: Prices, history: History, stretches: list[Stretch], now_ms: int) -> None:
    booking.book_facts(db, prices, history, stretches)
    for path, reached, facts, _ in stretches:
        set_bookmark(db, path, reached)
        for text in facts.problems:
            entry = (now_ms, next(iter(facts.projects), ""), "error", "guard", "history", text)
            decisions.record(db, decisions.LogEntry(*entry))
