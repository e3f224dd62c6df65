"""While the ledger reads a long history, take the sizes from the same lines.

Only from the start of a file, where both have the same bookmark. `reading` does whatever is left.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

import orjson
from msgspec.json import decode

from mcp_cost.apps.claude_code.history.quick import QuickLines
from mcp_cost.apps.claude_code.history.records import Loads
from mcp_cost.apps.claude_code.history.transcripts import Transcripts, read_stretch
from mcp_cost.features.why import reading, stored
from mcp_cost.features.why.sizes import Sizes
from mcp_cost.features.why.stored import Measured
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import History, Stretch
from mcp_cost.ledger.readers import in_parallel
from mcp_cost.ledger.scan import Job, in_processes

_FILES_AT_ONCE = 100  # To a transaction.


class _Both(QuickLines):
    def add_lines(self, lines: Iterable[bytes], loads: Loads) -> None:
        lines = list(lines)
        super().add_lines(lines, loads)
        self.sizes = Sizes(self.session, self.agent, {}, self.mtime_ms)
        self.sizes.add_lines(lines, orjson.loads)


def readers(db: Db, history: History, jobs: deque[Job]) -> Iterator[list[Stretch]]:
    if not isinstance(history, Transcripts):
        yield from in_processes(history, jobs)
        return
    unwritten: list[Measured] = []
    for stretches, measured in in_parallel(jobs, _read):
        yield stretches
        unwritten += measured
        if len(unwritten) >= _FILES_AT_ONCE:
            stored.add(db, unwritten)
            unwritten = []
    stored.add(db, unwritten)


def _read(job: Job) -> tuple[list[Stretch], list[Measured]]:
    stretches, measured = [], []
    for path, bookmark in job:
        if one := read_stretch(path, bookmark, decode, QuickLines if bookmark.offset else _Both):
            stretches.append(one)
            if sizes := vars(one.facts).pop("sizes", None):  # Not to be sent back twice.
                measured.append(reading.measured(one, sizes))
    return stretches, measured
