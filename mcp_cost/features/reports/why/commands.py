"""`why`."""

from __future__ import annotations

import shutil

import click
import orjson

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.reports import options, week, words
from mcp_cost.features.reports.commands import unbound
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.scope import Filters
from mcp_cost.features.reports.why import explanation, reading, screen, splits
from mcp_cost.ledger import sources


@click.command()
@options.filter_options
@json_option
def why(filters: Filters, as_json: bool) -> None:
    """Explain what the money paid for, and what would have helped.

    PERIOD is today, yesterday, 7d, a day or a month. The default is all history.
    """
    here, scope, calendar = options.prepare(filters)
    found = explanation.explain(here.db, here.prices, scope, split_up(here, scope))
    if not found.sessions:
        click.echo(words.nothing_found(here.db, here.paths, scope), err=as_json)
    if as_json:
        print_json(found.to_json())
    elif found.sessions:
        width = shutil.get_terminal_size((100, 0)).columns
        click.echo(screen.render(found, scope, calendar.tz, week.size(unbound(here)), width))


def split_up(here: Workspace, scope: Scope) -> splits.Splits:
    """After reading all that is new, on every core."""
    reading.catch_up(here.db, sources.transcripts(here.paths), parallel=True, loads=orjson.loads)
    return splits.of_scope(here.db, here.prices, scope)
