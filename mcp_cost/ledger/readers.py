"""Share the reading of a long history with other processes.

Bare pipes, because a pool's helper thread would fight the writer for the interpreter at each row.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any

MOST_READERS = 3  # The one process that writes cannot keep up with more.
JOBS_AHEAD = 32  # Enough to outlast a large write, and few enough to bound memory.
LULL_S = 0.05


def in_parallel(jobs: deque[Any], read: Callable[[Any], list[Any]]) -> Iterator[list[Any]]:
    """Results in any order, and an empty one after each lull. The caller may add jobs meanwhile."""
    # A forked reader starts at once. It never touches the database it inherits, even to close it.
    context: Any = get_context("fork" if sys.platform == "linux" else "spawn")
    owed: dict[Connection, int] = {}
    for _ in range(min(MOST_READERS, os.cpu_count() or 1)):
        ours, theirs = context.Pipe()
        owed[ours] = 0
        context.Process(target=_serve, args=(theirs, read, list(owed)), daemon=True).start()
        theirs.close()
    try:
        while jobs or any(owed.values()):
            for pipe in owed:
                # Fewer near the end, so that the readers finish together.
                while jobs and owed[pipe] < min(JOBS_AHEAD, len(jobs) // len(owed) + 1):
                    pipe.send(jobs.popleft())
                    owed[pipe] += 1
            if not (ready := wait(list(owed), LULL_S)):
                yield []
            for pipe in [pipe for pipe in owed if pipe in ready]:
                owed[pipe] -= 1
                yield pipe.recv()
    finally:
        for pipe in owed:
            pipe.close()


def _serve(pipe: Connection, read: Callable[[Any], Any], others: list[Connection]) -> None:
    """A reader. Its threads keep both ends of the pipe moving, so that neither side can block."""
    for other in others:
        other.close()  # Or its own copies would hide the end of the scan from it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(2)  # The writer is the slowest link. Any more, and a busy machine would starve us.
    gc.disable()  # It makes millions of objects, and no cycles.
    jobs: SimpleQueue[Any] = SimpleQueue()
    results: SimpleQueue[bytes] = SimpleQueue()

    def carry(take: Callable[[], Any], give: Callable[[Any], None]) -> None:
        try:
            while True:
                give(take())
        except (EOFError, OSError):
            os._exit(0)  # The scan is over, or was killed.

    for ends in ((pipe.recv, jobs.put), (results.get, pipe.send_bytes)):
        threading.Thread(target=carry, args=ends, daemon=True).start()
    while True:
        results.put(pickle.dumps(read(jobs.get())))
