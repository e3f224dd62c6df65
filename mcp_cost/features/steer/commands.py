"""`extend` and `stop`."""

from __future__ import annotations

import click

from mcp_cost.cli.workspace import Workspace
from mcp_cost.controls import editing, sessions
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.text import printable

_session = click.option("--session", metavar="ID", help="Its id or the start of it, as in `watch`.")


# Unknown options pass through, so that `-5` is refused as an amount and not as an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("usd", default="")
@_session
def extend(usd: str, session: str | None) -> None:
    """Let a session that is asking or waiting go on.

    USD is how much more it may spend; without it, what the session suggests. For a limit that is
    a share of your week, write a percentage, such as 5%.
    """
    here = Workspace()
    if not session:
        raise UserError("Say which session, with --session ID. `mcp-cost watch` lists them.")
    click.echo(printable(editing.extend(here.db, here.env, _running(here, session), usd), 600))


@click.command()
@_session
@click.option("--all", "every", is_flag=True, help="Every running session.")
def stop(session: str | None, every: bool) -> None:
    """End a session's work before its next request.

    Finished work is kept, and a new prompt goes on from there.
    """
    here = Workspace()
    if bool(session) == every:
        raise UserError("Give either --session ID or --all. `mcp-cost watch` lists the sessions.")
    chosen = [_running(here, session)] if session else sessions.running(here.db)
    for state in chosen:
        click.echo(editing.stop(here.db, here.env, state))
    if not chosen:
        click.echo("No guarded session is running.")


def _running(here: Workspace, named: str) -> Session:
    found = [state for state in sessions.running(here.db) if state.session.startswith(named)]
    exact = [state for state in found if state.slot == named]
    if not found:
        raise UserError(f"No session {named[:60]!r} is running. `mcp-cost watch` lists them.")
    if not exact and len({state.session for state in found}) > 1:
        raise UserError(f"More than one session starts with {named!r}. Give more of its id.")
    return min(exact or found, key=lambda state: state.nested)
