"""`team status`, `report` and `metrics`."""

from __future__ import annotations

from datetime import datetime

import click

from mcp_cost.cli.spreadsheet import to_csv
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.errors import UserError
from mcp_cost.features.team.commands.common import budget, database, name_argument, url_option
from mcp_cost.money import dollars, show_usd
from mcp_cost.text import plural, printable

_DAY = click.DateTime(["%Y-%m-%d"])
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")


@click.command()
@name_argument
@url_option
@json_option
def status(name: str | None, url: str | None, as_json: bool) -> None:
    """Show each budget's standing, from the database."""
    here = Workspace()
    with database(here, url) as connection:
        from mcp_cost.features.team import overview

        found = overview.read(connection, name and budget(here, name))
    if as_json:
        print_json({"budgets": [overview.describe(each) for each in found]})
    else:
        shown = [overview.render(each, here.now_ms) for each in found]
        click.echo("\n".join(shown) or "There is no budget yet. `mcp-cost team set` creates one.")


@click.command()
@name_argument
@click.option(
    "--by",
    type=click.Choice(["member", "project", "repository", "branch", "model", "day"]),
    help="What to group by.  [default: member]",
)
@click.option("--since", type=_DAY, metavar="DATE", help="The first day, in the budget's zone.")
@click.option("--until", type=_DAY, metavar="DATE", help="The last day.")
@url_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--focus", "as_focus", is_flag=True, help="Print CSV in the FOCUS columns.")
def report(
    name: str | None,
    by: str | None,
    since: datetime | None,
    until: datetime | None,
    url: str | None,
    as_json: bool,
    as_csv: bool,
    as_focus: bool,
) -> None:
    """Show who spent a budget, and on what."""
    here = Workspace()
    name = budget(here, name)
    if since and until and since > until:
        raise UserError("--since is after --until.")
    if as_json and (as_csv or as_focus):
        raise UserError("Give --json or a kind of CSV, not both.")
    if as_focus and by:
        raise UserError("--focus lists every day, member, repository and model. Leave out --by.")
    by, days = by or "member", (since.date() if since else None, until.date() if until else None)
    with database(here, url) as connection:
        from mcp_cost.features.team import focus, reading, schema

        reading.budgets(connection, name)
        if as_focus or by in ("repository", "branch"):
            schema.require_upgraded(connection)
        rows = reading.spend(connection, name, *days) if as_focus else []
        spent = [] if as_focus else reading.report(connection, name, by, *days)
    if as_focus:
        click.echo(focus.to_focus(rows), nl=False)
    elif as_csv:
        click.echo(to_csv([by, "usd"], [(key, dollars(n)) for key, n in spent]), nl=False)
    elif as_json:
        listed = [{"key": key, "usd": dollars(amount)} for key, amount in spent]
        totals = {"usd": dollars(sum(amount for _, amount in spent))}
        print_json({"budget": name, "by": by, "rows": listed, "totals": totals})
    else:
        click.echo(_table(by, spent))


@click.command()
@url_option
def metrics(url: str | None) -> None:
    """Send every budget's spend, limits and stops to an OpenTelemetry collector, once."""
    here = Workspace()
    if not any(here.env.get(name, "").strip() for name in _ENDPOINTS):
        raise UserError(f"No collector is named. Set {_ENDPOINTS[0]}.")
    with database(here, url) as connection:
        try:
            from mcp_cost.features.team import metrics as gauges
            from mcp_cost.features.team import schema
        except ImportError:
            raise UserError(
                "OpenTelemetry is not installed; install mcp-cost with its `otel` extra."
            ) from None
        schema.require_upgraded(connection)
        points = list(gauges.points(connection))
    if points:
        gauges.export(points)
    click.echo(f"Sent {plural(len(points), 'figure')}.")


def _table(by: str, spent: list[tuple[str, int]]) -> str:
    blank = "(unitemised)" if by == "model" else "(none)"
    rows = [(printable(key, 120) or blank, show_usd(amount)) for key, amount in spent]
    rows = [(by.capitalize(), "Spent"), *rows, ("Total", show_usd(sum(n for _, n in spent)))]
    left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{key:{left}}  {amount:>{right}}" for key, amount in rows)
