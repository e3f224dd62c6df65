"""`why`."""

from __future__ import annotations

import json
import shutil
import time
from collections import deque
from contextlib import closing
from functools import partial

import click

from mcp_cost.apps.reading import histories
from mcp_cost.cli import reporting
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.why import explanation, reading, screen, splits
from mcp_cost.features.why.attribution import attribute
from mcp_cost.features.why.splits import Splits
from mcp_cost.ledger import causes
from mcp_cost.ledger.db import Snapshot, connect
from mcp_cost.providers.prices import Prices
from mcp_cost.spend import words
from mcp_cost.spend.scope import Calendar, Filters, Scope

ALONE_FOR_S = 0.05  # Starting other processes is worth it only for more work than this.
JOB_CHARGES = 2500
Job = list[tuple[str, str]]  # Sessions and their stamps.


@click.command(epilog=reporting.PERIOD_HELP)
@reporting.filter_options()
@json_option
def why(filters: Filters, as_json: bool) -> None:
    """Explain what the money paid for, and what would have helped."""
    here = Workspace()
    scope, calendar, split = _split(here, filters)
    found = explanation.explain(reporting.unbound(here), scope, calendar, split)
    if not found.sessions:
        click.echo(words.nothing_found(here.db, here.env, scope), err=as_json)
    if as_json:
        print_json(found.to_json())
    elif found.sessions:
        width = shutil.get_terminal_size((100, 0)).columns
        click.echo(screen.render(found, scope, calendar.tz, width))


def all_causes(
    here: Workspace, filters: Filters, most: int
) -> tuple[Scope, Calendar, dict[str, int]]:
    """`reporting.prepare`, for a command that also wants the largest causes."""
    scope, calendar, split = _split(here, filters)
    return scope, calendar, screen.named_causes(split.total.by_cause, most)


def _split(here: Workspace, filters: Filters) -> tuple[Scope, Calendar, Splits]:
    """It may open `here.db` afresh."""
    scope, calendar = reporting.prepare(here, filters, partial(reading.with_the_ledger, here.db))
    for history in histories(here.env):
        if history.tells_causes:
            reading.catch_up(here.db, history, history.files(), quickly=True)
    found = splits.of_scope(here.db, here.prices, scope, time.monotonic() + ALONE_FOR_S)
    if not found.complete:
        _split_ahead(here, scope)
        found = splits.of_scope(here.db, here.prices, scope)
    return scope, calendar, found


def _split_ahead(here: Workspace, scope: Scope) -> None:
    """Share a long history among the cores."""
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
    work = partial(_split_some, here.paths.ledger, here.now_ms, here.prices, scope)
    # A forked process may open a database only if it inherits no connection to it.
    here.db.close()
    del here.db
    rows = [row for done in in_parallel(jobs, work) for row in done]
    causes.keep_splits(here.db, rows)


def _split_some(
    ledger: str, now_ms: int, prices: Prices, scope: Scope, job: Job
) -> list[tuple[str, str, str]]:
    with closing(connect(ledger, now_ms)) as db, Snapshot(db):
        return [
            (session, stamp, json.dumps(splits.of_session(attribute(db, prices, session, scope))))
            for session, stamp in job
        ]
