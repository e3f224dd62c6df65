"""`why`."""

from __future__ import annotations

import shutil

import click

from mcp_cost.cli.workspace import json_option, print_json
from mcp_cost.features.reports import options, week, words
from mcp_cost.features.reports.commands import unbound
from mcp_cost.features.reports.scope import Filters
from mcp_cost.features.why import cores, explanation, screen


@click.command()
@options.filter_options
@json_option
def why(filters: Filters, as_json: bool) -> None:
    """Explain what the money paid for, and what would have helped.

    PERIOD is today, yesterday, 7d, a day or a month. The default is all history.
    """
    here, scope, calendar = options.prepare(filters, for_causes=True)
    splits = cores.split_up(here, scope)
    found = explanation.explain(here.db, here.prices, scope, splits)
    if not found.sessions:
        click.echo(words.nothing_found(here.db, here.paths, scope), err=as_json)
    if as_json:
        print_json(found.to_json())
    elif found.sessions:
        width = shutil.get_terminal_size((100, 0)).columns
        click.echo(screen.render(found, scope, calendar.tz, week.size(unbound(here)), width))
