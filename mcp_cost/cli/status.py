"""`status`, `check`, `log` and `doctor`."""

from __future__ import annotations

import sys

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.guard import status as standing
from mcp_cost.store import decisions
from mcp_cost.text import printable

session_option = click.option(
    "--session", metavar="ID", help="A session's id, or the start of it. By default, the latest."
)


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
@session_option
@json_option
def check(session: str | None, as_json: bool) -> None:
    """Exit 1 if the last run was stopped.

    `claude -p` exits 0 after a stop, so run this after it in CI.
    """
    view = Workspace().view(session)
    state, stop = view.state, view.state.step.stopped
    if as_json:
        reason = stop.text if stop else None
        found = {"stopped": bool(reason), "reason": reason, "guarded": bool(state.way)}
        print_json({"session": state.session or None, **found})
    elif stop:
        click.echo(stop.text)
    else:
        click.echo("The last run was not stopped." if state.way else "No guarded run was found.")
    sys.exit(1 if stop else 0)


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
        who = f"{entry.session[:8] or '-':8}  {entry.kind:6}  {entry.actor:7}"
        click.echo(printable(f"{when}  {who}  {entry.text}", 700))
    if not entries:
        click.echo("Nothing has been stopped, denied or changed.")
