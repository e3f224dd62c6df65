"""`status` and `log`."""

from __future__ import annotations

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json, session_option
from mcp_cost.controls import status as standing
from mcp_cost.controls.sessions import short_id
from mcp_cost.ledger import decisions
from mcp_cost.text import printable


@click.command()
@session_option
@json_option
def status(session: str | None, as_json: bool) -> None:
    """Show spend against each limit."""
    here = Workspace()
    here.catch_up()
    if as_json:
        print_json(standing.describe(here.view(session)))
    else:
        click.echo(standing.render(here.view(session)))


@click.command()
@click.option(
    "-n",
    "--last",
    default=50,
    type=click.IntRange(1, decisions.MOST_KEPT),
    show_default=True,
    help="How many entries.",
)
@click.option("--session", metavar="ID", help="Only this session's.")
@json_option
def log(last: int, session: str | None, as_json: bool) -> None:
    """Show what the guard did, and who caused it."""
    here = Workspace()
    entries = decisions.recent(here.db, last, session and here.view(session).state.session)
    if as_json:
        rows = [{"at": clock.iso(entry.at_ms), **entry._asdict()} for entry in entries]
        print_json({"entries": rows})
        return
    for entry in entries:
        when = clock.local(entry.at_ms, here.settings.zone).strftime("%Y-%m-%d %H:%M:%S")
        who = f"{short_id(entry.session) or '-':8}  {entry.kind:6}  {entry.actor:7}"
        click.echo(printable(f"{when}  {who}  {entry.text}", 700))
    if not entries:
        click.echo("Nothing has been stopped, denied or changed.")
