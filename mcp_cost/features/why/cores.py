"""The terminal's way to the splits, which shares a long history among the cores."""

from __future__ import annotations

import json
import time
from collections import deque
from contextlib import closing
from functools import partial

import orjson

from mcp_cost.apps.claude_code.history.transcripts import Transcripts
from mcp_cost.cli.workspace import Workspace
from mcp_cost.features.why import reading, splits, stored
from mcp_cost.features.why.attribution import attribute
from mcp_cost.ledger.db import Snapshot, connect
from mcp_cost.providers.prices import Prices
from mcp_cost.spend.scope import Scope

ALONE_FOR_S = 0.05  # Starting other processes is worth it only for more work than this.
JOB_CHARGES = 2500
Job = list[tuple[str, str]]  # Sessions and their stamps.


def split_up(here: Workspace, scope: Scope) -> splits.Splits:
    """It may open `here.db` afresh."""
    reading.catch_up(here.db, Transcripts(here.env).files(), parallel=True, loads=orjson.loads)
    found = splits.of_scope(here.db, here.prices, scope, time.monotonic() + ALONE_FOR_S)
    if found.complete:
        return found
    _split_ahead(here, scope)
    return splits.of_scope(here.db, here.prices, scope)


def _split_ahead(here: Workspace, scope: Scope) -> None:
    from mcp_cost.ledger.readers import in_parallel  # Slow to import.

    jobs: deque[Job] = deque()
    room = 0
    with Snapshot(here.db):
        for span in splits.spans(here.db, scope):
            if not span.kept:
                if room <= 0:
                    jobs.append([])
                    room = JOB_CHARGES
                jobs[-1].append((span.session, span.stamp))
                room -= span.charges
    work = partial(_split, here.paths.ledger, here.now_ms, here.prices, scope)
    # A forked process may open a database only if it inherits no connection to it.
    here.db.close()
    del here.db
    rows = [row for done in in_parallel(jobs, work) for row in done]
    stored.keep_splits(here.db, rows)


def _split(
    ledger: str, now_ms: int, prices: Prices, scope: Scope, job: Job
) -> list[tuple[str, str, str]]:
    with closing(connect(ledger, now_ms)) as db, Snapshot(db):
        return [
            (session, stamp, json.dumps(splits.of_session(attribute(db, prices, session, scope))))
            for session, stamp in job
        ]
