"""Read what filled each context, from the histories that tell it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from math import inf

from mcp_cost.ledger import causes, scan
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import History, Measured, Stretch
from mcp_cost.ledger.scan import Job

JOB_BYTES = 16 * 2**20  # Its sizes come to 100 kB or so, which no guard waits long for.
_FILES_AT_ONCE = 100  # To a transaction.


def catch_up(
    db: Db, history: History, paths: Iterable[str], *, deadline: float = inf, quickly: bool = False
) -> bool:
    """Newest first, until `time.monotonic()` passes the deadline. Returns whether all was read.

    `quickly` is for the terminal: it starts processes, and needs the installed packages.
    """
    files = scan.unread(db, history, paths, causes.bookmark)
    files.sort(key=lambda file: (-file.stamp.changed_ms, file.path))
    jobs, read = deque(scan.bundle(files, JOB_BYTES)), partial(_sizes, history, quickly)
    results: Iterable[list[Measured]] = (read(jobs.popleft()) for _ in iter(jobs.__len__, 0))
    if quickly and sum(file.size for file in files) >= scan.PARALLEL_FROM_BYTES:
        from mcp_cost.ledger.readers import in_parallel  # Slow to import.

        results = in_parallel(jobs, read)
    for stretches in results:
        causes.add(db, stretches)
        jobs.extendleft([(s.path, s.bookmark)] for s in stretches if not s.bookmark.version)
        if jobs and time.monotonic() > deadline:
            return False
    return True


def with_the_ledger(db: Db, history: History, jobs: deque[Job]) -> Iterator[list[Stretch]]:
    """Readers for the ledger's scan of a long history, which take the sizes from the same lines."""
    from mcp_cost.ledger.readers import in_parallel

    unwritten: list[Measured] = []
    for pairs in in_parallel(jobs, partial(_both, history)):
        yield [stretch for stretch, _ in pairs if stretch]
        unwritten += [measured for _, measured in pairs if measured]
        if len(unwritten) >= _FILES_AT_ONCE:
            causes.add(db, unwritten)
            unwritten = []
    causes.add(db, unwritten)


def _sizes(history: History, quickly: bool, job: Job) -> list[Measured]:
    return [found for file in job if (found := history.read_sizes(*file, quickly))]


def _both(history: History, job: Job) -> list[tuple[Stretch | None, Measured | None]]:
    return [history.read_with_sizes(*file) for file in job]
