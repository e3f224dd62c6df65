"""`check`: how earlier runs went, where `run` was not there to see them."""

from __future__ import annotations

import re
import sys
from datetime import datetime, tzinfo

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json, session_option
from mcp_cost.errors import UserError
from mcp_cost.features.jobs import outcome
from mcp_cost.features.jobs.outcome import MAIN_REQUEST, UNGUARDED, Refusal, RunOutcome
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import Db
from mcp_cost.text import plural, printable

# An app that mcp-cost is not installed in is only reported on.
_COUNTED = f"{MAIN_REQUEST} AND limited"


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
        since_ms = parse_since(since, here.now_ms, here.settings.zone)
        chosen = [view.state.session] if session else _active_since(here.db, since_ms)
        runs = [outcome.of_session(here.db, name, since_ms) for name in chosen]
    else:
        later = None if session else _later_unguarded(view, here.project)
        runs = _as_it_stands(here.view(later) if later else view)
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


def _as_it_stands(view: View) -> list[RunOutcome]:
    """A session as it stands now: a stop that was lifted is past."""
    state = view.state
    if not state.session:
        return []
    whole = outcome.of_session(view.db, state.session, 0)
    last_step = outcome.of_session(view.db, state.session, min(state.step.step_ms, state.seen_ms))
    stopped = state.step.stopped
    stop = Refusal(stopped.keys[0], stopped.text) if stopped else None
    return [whole._replace(stop=stop, unguarded=last_step.unguarded)]


def _later_unguarded(view: View, project: str) -> str | None:
    """A run that the guard never saw, if it and not the view's is the last."""
    db, state = view.db, view.state
    if state.project == project:
        session = _last_to_ask(db, project, state.seen_ms)
    else:
        session = _last_to_ask(db, project, 0) or _last_to_ask(db, None, state.seen_ms)
    return session if session and outcome.of_session(db, session, 0).unguarded else None


def parse_since(text: str, now_ms: int, tz: tzinfo | None) -> int:
    bare = text.strip()
    try:
        if seconds := re.fullmatch(r"@?(\d{10}(?:\.\d{1,9})?)", bare):
            since_ms = round(float(seconds[1]) * clock.SECOND_MS)
        elif re.match(r"\d{4}-|\d{8}(T|$)", bare):
            moment = datetime.fromisoformat(bare)
            since_ms = clock.epoch_ms(moment if moment.tzinfo else moment.replace(tzinfo=tz))
        else:
            since_ms = now_ms - clock.parse_duration(bare)
    except (ValueError, OverflowError, UserError):
        raise UserError(
            f"{text[:40]!r} is not a time. Write 30m, {clock.iso(now_ms)} or {now_ms // 1000}."
        ) from None
    if since_ms > now_ms:  # No run would be checked, and that would pass.
        raise UserError(f"{bare} is in the future. It is {clock.iso(now_ms)} now.")
    return since_ms


def _active_since(db: Db, since_ms: int) -> list[str]:
    """The sessions that made a request or met the guard, in the order in which they last did."""
    rows = db.execute(
        f"""SELECT session FROM (
            SELECT session, at_ms FROM charges WHERE {_COUNTED} AND at_ms >= ?1
            UNION ALL SELECT session, seen_ms FROM guards JOIN sessions ON id = session
            WHERE seen_ms >= ?1
        ) GROUP BY session ORDER BY max(at_ms)""",
        (since_ms,),
    )
    return [session for (session,) in rows]


def _last_to_ask(db: Db, project: str | None, after_ms: int) -> str | None:
    """The session that made the last request, in one project or in any."""
    row = db.execute(
        f"""SELECT session FROM charges WHERE {_COUNTED} AND (?1 IS NULL OR project = ?1)
        AND at_ms > ?2 ORDER BY at_ms DESC LIMIT 1""",
        (project, after_ms),
    ).fetchone()
    return str(row[0]) if row else None
