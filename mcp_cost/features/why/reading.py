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
from mcp_cost.features.why import stored
from mcp_cost.features.why.sizes import Sizes
from mcp_cost.features.why.stored import Measured
from mcp_cost.ledger import jsonl, scan
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import Stretch
from mcp_cost.ledger.scan import Job

JOB_BYTES = 16 * 2**20  # Its sizes come to 100 kB or so, which no gate waits long for.


def catch_up(
    db: Db,
    paths: Iterable[str],
    *,
    deadline: float = inf,
    parallel: bool = False,
    loads: Loads = json.loads,
) -> bool:
    """Newest first, until `time.monotonic()` passes the deadline. Returns whether all was read."""
    files = scan.unread(db, transcripts.Transcripts({}), paths, stored.bookmark)
    files.sort(key=lambda file: (-file.stamp.changed_ms, file.path))
    jobs, size = deque(scan.bundle(files, JOB_BYTES)), sum(file.size for file in files)
    read = partial(_read, loads=loads)
    for stretches in _results(jobs, read, parallel and size >= scan.PARALLEL_FROM_BYTES):
        stored.add(db, stretches)
        jobs.extendleft([(s.path, s.bookmark)] for s in stretches if not s.bookmark.version)
        if jobs and time.monotonic() > deadline:
            return False
    return True


def _results(
    jobs: deque[Job], read: Callable[[Job], list[Measured]], parallel: bool
) -> Iterator[list[Measured]]:
    if parallel:
        from mcp_cost.ledger.readers import in_parallel  # Slow to import.

        yield from in_parallel(jobs, read)
    while jobs:
        yield read(jobs.popleft())


def _read(job: Job, loads: Loads) -> list[Measured]:
    stretches = filter(None, (transcripts.read_stretch(*file, loads, Sizes) for file in job))
    return [measured(one, one.facts) for one in stretches if isinstance(one.facts, Sizes)]


def measured(stretch: Stretch, sizes: Sizes) -> Measured:
    entries = json.dumps(sizes.entries, separators=(",", ":"), check_circular=False)
    reached = jsonl.with_cursor(stretch.bookmark, sizes.cursor)
    return Measured(stretch.path, reached.offset - stretch.size, reached, sizes.sessions, entries)
