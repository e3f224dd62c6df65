"""`report`."""

from __future__ import annotations

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.report import scope, summary


@click.command()
@click.option("--by", type=click.Choice(summary.GROUPINGS), default="day")
@click.option("--since")
@click.option("--until")
@click.option("--timezone")
@click.option("--project")
@json_option
def report(
    by: str,
    since: str | None,
    until: str | None,
    timezone: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Show where the money went."""
    here = Workspace()
    tz = clock.zone(timezone) if timezone else here.settings.zone
    here.catch_up()
    chosen = scope.choose(here.db, here.now_ms, tz, since, until, project)
    print_json(summary.summarise(here.db, here.prices, by, chosen, tz).to_json())
