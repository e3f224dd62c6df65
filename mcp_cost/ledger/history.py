"""Read every session's transcripts, using spare cores when there is much to read."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.apps.claude_code.history.transcripts import Bookmark, Stretch
from mcp_cost.clock import MINUTE_MS
from mcp_cost.ledger import booking, guards, scan, sources
from mcp_cost.ledger.db import Db, Snapshot, set_meta, tune_for_bulk
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices

PARALLEL_FROM_BYTES = 32 * 2**20
# Each commit rewrites pages all over the index of keys, so few and large is fastest. But while a
# session is live, each job is written alone, and its gate waits 15 ms or so at most.
JOB_BYTES = 4 * 2**20
UNATTENDED_WRITE_BYTES = 160 * 2**20
LIVE_WITHIN_MS = 10 * MINUTE_MS
# A waiting gate polls for the lock, and would seldom hit the instant between two writes.
BREATHER_S = 0.003

Job = list[tuple[str, Bookmark]]
Readers = Callable[[deque[Job]], Iterator[list[Stretch]]]  # Other processes, to do the jobs.


def catch_up(
    db: Db,
    prices: Prices,
    paths: Paths,
    now_ms: int,
    progress: Callable[[int, int], None] | None = None,
    *,
    parallel: bool = True,
    readers: Readers | None = None,
) -> None:
    """Read whatever is new. `progress` is given the bytes read and the bytes in all.

    `parallel` is for the terminal: it starts processes, and needs the installed packages.
    """
    with Snapshot(db):
        changed = scan.unread(db, sources.transcripts(paths))
    # Oldest first is quickest, as a parent precedes its forks. But a scan in the background is
    # for a live session, whose limits need today's spend first.
    changed.sort(key=lambda file: (file[2].st_mtime_ns, file[0]), reverse=not parallel)
    done, total = 0, sum(map(scan.bytes_to_go, changed))
    is_long = total >= PARALLEL_FROM_BYTES
    if is_long:
        tune_for_bulk(db)
    jobs = deque(_bundle(changed))
    unwritten: list[Stretch] = []
    written, wrote_s = 0, 0.0
    read = (readers or _in_parallel) if parallel and is_long else _alone
    for stretches in read(jobs):
        jobs.extendleft([(s.path, s.bookmark)] for s in stretches if not s.bookmark.version)
        unwritten += stretches
        done += sum(stretch.size for stretch in stretches)
        # Smaller at both ends: the writer is idle before the first, and the readers in the last.
        enough = min(UNATTENDED_WRITE_BYTES, 2 * written, (total - done) // 2)
        if done - written >= enough or guards.any_seen_since(db, now_ms - LIVE_WITHIN_MS):
            time.sleep(max(0, wrote_s + BREATHER_S - time.monotonic()))
            scan.book_stretches(db, prices, unwritten, now_ms)
            unwritten, written, wrote_s = [], done, time.monotonic()
        if progress:
            progress(min(done, total), total)
    if unwritten:
        scan.book_stretches(db, prices, unwritten, now_ms)
    booking.reprice(db, prices)
    set_meta(db, "scanned_ms", now_ms)


def _bundle(changed: list[scan.Changed]) -> Iterator[Job]:
    job: Job = []
    job_bytes = 0
    for file in changed:
        job.append(file[:2])
        job_bytes += scan.bytes_to_go(file)
        if job_bytes >= JOB_BYTES or len(job) >= 100:
            yield job
            job, job_bytes = [], 0
    if job:
        yield job


def _in_parallel(jobs: deque[Job]) -> Iterator[list[Stretch]]:
    from mcp_cost.apps.claude_code.history.quick import read_quickly
    from mcp_cost.ledger.readers import in_parallel

    return in_parallel(jobs, read_quickly)


def _alone(jobs: deque[Job]) -> Iterator[list[Stretch]]:
    while jobs:
        yield transcripts.read_stretches(jobs.popleft())
