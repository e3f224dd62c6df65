"""`report`. Whatever draws is imported only when asked for, so that `--json` stays quick."""

from __future__ import annotations

import os

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.errors import UserError
from mcp_cost.features.reports import queries, scope, summary, tree
from mcp_cost.files import write_whole
from mcp_cost.ledger.view import View, choose_session, view_of
from mcp_cost.text import printable

since_option = click.option(
    "--since", metavar="DATE", help="From this day: 2026-09-01, 2026-09, today, yesterday or 7d."
)


@click.command()
@click.option(
    "--by",
    type=click.Choice(summary.GROUPINGS, case_sensitive=False),
    help="What each row is; by default, a day. A block is five hours.",
)
@since_option
@click.option("--until", metavar="DATE", help="To the end of this day.")
@click.option("--timezone", metavar="ZONE", help="Cut days in this zone, such as Europe/Berlin.")
@click.option("--project", metavar="FOLDER", help="Only this project: its path, or its name.")
@click.option("--session", metavar="ID", help="One session's steps and subagents.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--html", metavar="FILE", help="Write a page with charts.")
def report(
    by: str | None,
    since: str | None,
    until: str | None,
    timezone: str | None,
    project: str | None,
    session: str | None,
    as_json: bool,
    as_csv: bool,
    html: str | None,
) -> None:
    """Show where the money went."""
    if as_json + as_csv + (html is not None) > 1:
        raise UserError("Choose one of --json, --csv and --html.")
    here = Workspace()
    here.warn_of_config_problems()
    tz = clock.zone(timezone) if timezone else here.settings.zone
    chosen = scope.between(since, until, here.now_ms, tz)
    here.catch_up()
    if project is not None:
        chosen = chosen._replace(projects=scope.projects(here.db, project, here.project))
    if session:
        chosen = chosen._replace(session=choose_session(here.db, here.env, here.project, session))
    if html is not None:
        from mcp_cost.features.reports import page

        _write(html, page.render(unbound(here), chosen, by or "day", tz))
        return

    found: tree.Tree | summary.Summary
    if chosen.session and not by:
        found = tree.grow(here.db, here.prices, chosen.session, chosen)
    else:
        found = summary.summarise(here.db, here.prices, by or "day", chosen, tz)
    if not found.totals.models:
        click.echo(nothing_found(here, chosen.projects), err=as_json or as_csv)
    if as_json:
        print_json(found.to_json())
    elif as_csv:
        from mcp_cost.features.reports.spreadsheet import to_csv

        data = found.to_json()
        click.echo(to_csv(data["by"], data["rows"]), nl=False)
    elif found.totals.models:
        from mcp_cost.features.reports import terminal

        if isinstance(found, tree.Tree):
            terminal.show_tree(found, tz)
        else:
            terminal.show_summary(found, here.now_ms, tz)


def unbound(here: Workspace) -> View:
    """The ledger and the user's own settings, tied to no session and no project."""
    return view_of(here.db, here.paths, here.env, here.now_ms, "", "")


def nothing_found(here: Workspace, projects: tuple[str, ...] | None = None) -> str:
    if queries.is_empty(here.db):
        folders = ", ".join(os.path.join(folder, "projects") for folder in here.paths.claude_dirs)
        return (
            f"There is no Claude Code history in {printable(folders, 600)} yet. "
            "If yours is elsewhere, set CLAUDE_CONFIG_DIR."
        )
    if projects == ():
        return "No such project has any history. `mcp-cost report --by project` lists them."
    return "Nothing was spent in that time. Without --since and --until, all history is covered."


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
