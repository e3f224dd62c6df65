"""Read the sizes in whatever the transcripts have gained since `why` last looked."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.apps.claude_code.history.records import Loads
from mcp_cost.apps.claude_code.history.transcripts import Bookmark, Stretch
from mcp_cost.features.why import stored
from mcp_cost.features.why.sizes import Sizes
from mcp_cost.features.why.stored import Measured
from mcp_cost.ledger import scan
from mcp_cost.ledger.db import Db, Snapshot
from mcp_cost.ledger.history import PARALLEL_FROM_BYTES

JOB_BYTES = 16 * 2**20  # Its sizes come to 100 kB or so, which no gate waits long for.
Job = list[tuple[str, Bookmark]]


def catch_up(
    db: Db,
    paths: Iterable[str],
    *,
    deadline: float = inf,
    parallel: bool = False,
    loads: Loads = json.loads,
) -> bool:
    """Newest first, until `time.monotonic()` passes the deadline. Returns whether all was read."""
    with Snapshot(db):
        jobs, size = _jobs(db, paths)
    read = partial(_read, loads=loads)
    for stretches in _results(jobs, read, parallel and size >= PARALLEL_FROM_BYTES):
        stored.add(db, stretches)
        jobs.extendleft([(s.path, s.bookmark)] for s in stretches if not s.bookmark.version)
        if jobs and time.monotonic() > deadline:
            return False
    return True


def _jobs(db: Db, paths: Iterable[str]) -> tuple[deque[Job], int]:
    """The changed files in bundles of a few megabytes, and their unread bytes."""
    changed = [
        (-found.st_mtime, path, bookmark, found.st_size - bookmark.offset)
        for path, bookmark, found in scan.unread(db, paths, stored.bookmark)
    ]
    jobs: deque[Job] = deque()
    total = full_at = 0
    for _, path, bookmark, size in sorted(changed):
        if total >= full_at:
            jobs.append([])
            full_at = total + JOB_BYTES
        jobs[-1].append((path, bookmark))
        total += max(size, 2**13)  # Opening a file takes time too.
    return jobs, total


def _results(
    jobs: deque[Job], read: Callable[[Job], list[Measured]], parallel: bool
) -> Iterator[list[Measured]]:
    if parallel:
        from mcp_cost.ledger.readers import in_parallel  # Slow to import.

        yield from in_parallel(jobs, read)
    while jobs:
        yield read(jobs.popleft())


def _read(job: Job, loads: Loads) -> list[Measured]:
    stretches = transcripts.read_stretches(job, loads, Sizes)
    return [measured(one, one.facts) for one in stretches if isinstance(one.facts, Sizes)]


def measured(stretch: Stretch, sizes: Sizes) -> Measured:
    entries = json.dumps(sizes.entries, separators=(",", ":"), check_circular=False)
    reached = stretch.bookmark._replace(cursor=json.dumps(sizes.cursor))
    return Measured(stretch.path, reached.offset - stretch.size, reached, sizes.sessions, entries)
