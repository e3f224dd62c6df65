"""`check`."""

from __future__ import annotations

import sys

import click

from mcp_cost.cli.workspace import Workspace, json_option, print_json, session_option
from mcp_cost.features.jobs import checking, outcome, queries
from mcp_cost.features.jobs.summary import UNGUARDED
from mcp_cost.text import plural, printable


@click.command()
@session_option
@click.option("--since", metavar="TIME", help="Every run since 30m ago, or an ISO or Unix time.")
@json_option
def check(session: str | None, since: str | None, as_json: bool) -> None:
    """Fail if the last run was stopped or unguarded.

    `claude -p` exits 0 either way, so run this after it in CI. Exits 1 after a stop, and 4 if a run
    was unguarded.
    """
    here = Workspace()
    here.catch_up()
    view = here.view(session)
    if since is not None:
        since_ms = checking.parse_since(since, here.now_ms, here.settings.zone)
        chosen = [view.state.session] if session else queries.active_since(here.db, since_ms)
        runs = [outcome.of_session(here.db, name, since_ms) for name in chosen]
    else:
        later = None if session else checking.later_unguarded(view, here.project)
        runs = checking.one(here.view(later) if later else view)
    failed = [run for run in runs if run.unguarded or run.stop]
    if as_json:
        named = next((run.session for run in failed or runs[::-1]), None)
        listed = [run.to_json() for run in runs]
        print_json({"session": named, **outcome.verdict(runs), "runs": listed})
    elif not runs:
        click.echo("No guarded run was found.")
    elif not failed:
        how_many = plural(len(runs), "run")
        click.echo(f"{how_many}, and no stop." if since else "The last run was not stopped.")
    else:
        for run in failed:
            label = f"{printable(run.session, 40)}: " if since else ""
            click.echo(label + (run.unguarded or (run.stop.text if run.stop else "")))
    sys.exit(UNGUARDED if any(run.unguarded for run in runs) else 1 if failed else 0)
