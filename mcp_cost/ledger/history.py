"""Read every session's transcripts, using spare cores when there is much to read."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator

from mcp_cost.ledger import booking, scan
from mcp_cost.meter import transcripts
from mcp_cost.meter.prices import Prices
from mcp_cost.meter.transcripts import Bookmark, Stretch
from mcp_cost.paths import Paths
from mcp_cost.store.db import Db, Transaction, set_meta

PARALLEL_FROM_BYTES = 32 * 2**20
MOST_READERS = 4  # The one process that writes cannot keep up with more.
CACHE_KIB = 24_000
# A waiting gate polls for the lock, and would seldom hit the instant between two writes.
BREATHER_S = 0.003

Job = list[tuple[str, Bookmark]]


def catch_up(
    db: Db,
    prices: Prices,
    paths: Paths,
    now_ms: int,
    progress: Callable[[int, int], None] | None = None,
    *,
    parallel: bool = True,
) -> None:
    """Read whatever is new. `progress` is given the bytes read and the bytes in all."""
    folders = [os.path.join(folder, "projects") for folder in paths.claude_dirs]
    changed = scan.unread(db, sorted(transcripts.find(folders)))
    done, total = 0, sum(size for *_, size in changed)
    jobs = deque(_bundle(changed))
    read = _in_parallel if parallel and total >= PARALLEL_FROM_BYTES else _in_turn
    if total >= PARALLEL_FROM_BYTES:
        # Each write touches pages all over the index of keys. Keep them, and copy each back once.
        db.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        db.execute(f"PRAGMA wal_autocheckpoint = {CACHE_KIB // 4}")
    for stretches in read(jobs):
        with Transaction(db):
            for stretch in stretches:
                scan.book_stretch(db, prices, stretch, now_ms)
        jobs.extendleft([(s.path, s.bookmark)] for s in stretches if not s.bookmark.version)
        done += sum(stretch.size for stretch in stretches)
        if done < total:
            time.sleep(BREATHER_S)
        if progress:
            progress(min(done, total), total)
    booking.reprice(db, prices)
    set_meta(db, "scanned_ms", now_ms)


def _bundle(changed: list[tuple[str, Bookmark, int]]) -> Iterator[Job]:
    """Group small files, so that each job is about one stretch of reading."""
    job: Job = []
    job_bytes = 0
    for path, bookmark, size in changed:
        job.append((path, bookmark))
        job_bytes += size
        if job_bytes >= transcripts.STRETCH_BYTES or len(job) >= 100:
            yield job
            job, job_bytes = [], 0
    if job:
        yield job


def _read(job: Job) -> list[Stretch]:
    return [stretch for entry in job if (stretch := transcripts.read_stretch(*entry))]


def _in_turn(jobs: deque[Job]) -> Iterator[list[Stretch]]:
    while jobs:
        yield _read(jobs.popleft())


def _in_parallel(jobs: deque[Job]) -> Iterator[list[Stretch]]:
    from concurrent.futures import Future, ProcessPoolExecutor
    from multiprocessing import get_context

    readers = min(MOST_READERS, os.cpu_count() or 1)
    # Not fork: the caller may have threads, and it has an open database.
    context = get_context("spawn")
    with ProcessPoolExecutor(readers, context, initializer=_exit_with_parent) as pool:
        running: deque[Future[list[Stretch]]] = deque()
        while jobs or running:
            while jobs and len(running) < 3 * readers:  # Bounded, or results pile up in memory.
                running.append(pool.submit(_read, jobs.popleft()))
            yield running.popleft().result()


def _exit_with_parent() -> None:
    """A pool's processes would otherwise wait for ever after the scan is killed."""
    import multiprocessing
    import signal
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
