"""The filters that `report` and `why` share on the command line."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

import click

from mcp_cost.apps.claude_code.history.transcripts import Stretch
from mcp_cost.cli.workspace import Workspace
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.scope import Calendar, Filters
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import Job

since_option = click.option(
    "--since", metavar="DATE", help="From this day: 2026-09-01, 2026-09, today, yesterday or 7d."
)
_OPTIONS = (
    click.argument("period", nargs=-1, metavar="[PERIOD]"),
    since_option,
    click.option("--until", metavar="DATE", help="To the end of this day."),
    click.option(
        "--timezone", metavar="ZONE", help="Cut days in this zone, such as Europe/Berlin."
    ),
    click.option("--project", metavar="FOLDER", help="Only this project: its path, or its name."),
    click.option("--session", metavar="ID", help="Only this session: its id, or the start of it."),
)


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them all as one argument, `filters`."""

    @wraps(command)
    def gathered(period: tuple[str, ...], **given: Any) -> None:
        typed = {name: given.pop(name) for name in Filters._fields[1:]}
        command(filters=Filters(" ".join(period), **typed), **given)

    decorated: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def prepare(filters: Filters, *, for_causes: bool = False) -> tuple[Workspace, Scope, Calendar]:
    """Bring the ledger up to date, and work out what the filters mean."""
    here = Workspace()
    here.warn_of_config_problems()
    calendar = filters.calendar(here.settings)
    times = filters.times(calendar, here.now_ms)
    here.catch_up(partial(_with_sizes, here.db) if for_causes else None)
    gc.disable()  # A long history makes millions of objects, and no cycles.
    click.get_current_context().call_on_close(gc.enable)
    return here, filters.narrow(times, here.db, here.env, here.project), calendar


def _with_sizes(db: Db, jobs: deque[Job]) -> Iterator[list[Stretch]]:
    from mcp_cost.features.why.one_pass import readers  # Slow to import.

    return readers(db, jobs)
