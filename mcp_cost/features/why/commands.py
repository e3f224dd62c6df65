"""`why`."""

from __future__ import annotations

import shutil
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from mcp_cost.cli import reporting
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.why import cores, explanation, screen
from mcp_cost.features.why.splits import Splits
from mcp_cost.ledger.db import Db
from mcp_cost.spend import words
from mcp_cost.spend.scope import Calendar, Filters, Scope


@click.command(epilog=reporting.PERIOD_HELP)
@reporting.filter_options()
@json_option
def why(filters: Filters, as_json: bool) -> None:
    """Explain what the money paid for, and what would have helped."""
    here = Workspace()
    scope, calendar, splits = _split(here, filters)
    found = explanation.explain(reporting.unbound(here), scope, calendar, splits)
    if not found.sessions:
        click.echo(words.nothing_found(here.db, here.paths, scope), err=as_json)
    if as_json:
        print_json(found.to_json())
    elif found.sessions:
        width = shutil.get_terminal_size((100, 0)).columns
        click.echo(screen.render(found, scope, calendar.tz, width))


def all_causes(
    here: Workspace, filters: Filters, most: int
) -> tuple[Scope, Calendar, dict[str, int]]:
    """`reporting.prepare`, for a command that also wants the largest causes."""
    scope, calendar, splits = _split(here, filters)
    return scope, calendar, screen.named_causes(splits.total.by_cause, most)


def _split(here: Workspace, filters: Filters) -> tuple[Scope, Calendar, Splits]:
    scope, calendar = reporting.prepare(here, filters, partial(_with_sizes, here.db))
    return scope, calendar, cores.split_up(here, scope)


def _with_sizes(db: Db, history: Any, jobs: deque[Any]) -> Iterator[Any]:
    from mcp_cost.features.why.one_pass import readers  # Slow to import.

    return readers(db, history, jobs)
