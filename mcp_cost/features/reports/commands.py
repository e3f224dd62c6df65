"""`report`. Whatever draws is imported only when asked for, so that `--json` stays quick."""

from __future__ import annotations

import json
import os
import re

import click
import orjson

from mcp_cost.cli.workspace import Workspace, json_option
from mcp_cost.controls.sessions import view_of
from mcp_cost.errors import UserError
from mcp_cost.features.reports import options, summary, tree, week, words
from mcp_cost.features.reports.scope import Filters
from mcp_cost.files import write_whole
from mcp_cost.guard.check import View
from mcp_cost.text import printable


@click.command()
@click.option(
    "--by",
    type=click.Choice(summary.GROUPINGS, case_sensitive=False),
    help="What each row is. By default a day, or with --session a step. A block is five hours.",
)
@options.filter_options
@click.option("--all", "every_row", is_flag=True, help="Show every row of a long table.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--html", metavar="FILE", help="Write a page with charts.")
def report(
    filters: Filters, by: str | None, every_row: bool, as_json: bool, as_csv: bool, html: str | None
) -> None:
    """Show where the money went.

    PERIOD is today, yesterday, 7d, a day or a month. The default is all history.
    """
    if as_json + as_csv + (html is not None) > 1:
        raise UserError("Choose one of --json, --csv and --html.")
    here, scope, calendar = options.prepare(filters, for_causes=html is not None)
    if html is not None:
        from mcp_cost.features.reports import page
        from mcp_cost.features.why.cores import split_up

        by_cause = split_up(here, scope).total.by_cause
        _write(html, page.render(unbound(here), scope, by or "day", calendar, by_cause))
        return

    found: tree.Tree | summary.Summary
    if scope.session and not by:
        found = tree.grow(here.db, here.prices, scope.session, scope)
    else:
        found = summary.summarise(here.db, here.prices, by or "day", scope, calendar)
    if not found.totals.models:
        click.echo(words.nothing_found(here.db, here.paths, scope), err=as_json or as_csv)
    week_size = week.size(unbound(here))
    if as_json:
        click.echo(_json(week.add_shares(found.to_json(), week_size)))
    elif as_csv:
        from mcp_cost.features.reports.spreadsheet import to_csv

        click.echo(to_csv(week.add_shares(found.to_json(), week_size)), nl=False)
    elif found.totals.models:
        from mcp_cost.features.reports import terminal

        display = terminal.Display(here.now_ms, calendar.tz, week_size, every_row)
        if isinstance(found, tree.Tree):
            terminal.show_tree(found, display)
        else:
            terminal.show_summary(found, display)


def unbound(here: Workspace) -> View:
    """The ledger and the user's own settings, tied to no session and no project."""
    return view_of(here.db, here.paths, here.env, here.now_ms, "", "")


def _json(report: object) -> str:
    """In ASCII, like every command's. `json` would take a second to indent 20,000 rows."""
    text = orjson.dumps(report, option=orjson.OPT_INDENT_2).decode()
    return re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text)


def _write(path: str, text: str) -> None:
    path = os.path.expanduser(path)
    # Writing replaces whatever is there, which must not happen to a device or a folder.
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise UserError(f"{path!r} is not a file. Name one, such as report.html.")
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
    click.echo(f"Wrote {printable(os.path.abspath(path), 600)}.")
