"""`run` and `check`."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from mcp_cost import command as terminal
from mcp_cost import manifest
from mcp_cost.cli.workspace import Workspace, json_option, print_json, session_option
from mcp_cost.core import job
from mcp_cost.errors import UserError
from mcp_cost.features.jobs import checking, outcome, queries, starting
from mcp_cost.features.jobs.child import Child
from mcp_cost.features.jobs.summary import UNGUARDED, Summary
from mcp_cost.ledger.view import view_of
from mcp_cost.money import microcents, parse_amount
from mcp_cost.paths import plugin_root
from mcp_cost.text import plural, printable

TEAM_SYNC_WITHIN_S = 30
CANNOT_RUN, NOT_FOUND = 126, 127  # As in a shell.


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--usd", required=True, metavar="N", help="The most that the whole job may spend.")
@click.option(
    "--summary",
    "summary_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write how it went to this file, as JSON.",
)
@click.option("--tools", is_flag=True, help="Also load the MCP tools, skills and subagents.")
@click.argument("command", nargs=-1, required=True)
def run(usd: str, summary_path: Path | None, tools: bool, command: tuple[str, ...]) -> None:
    """Run a command under one cap.

    Every Claude Code that COMMAND starts spends from it. Exits 3 after a stop, 4 if anything ran
    unguarded, and otherwise as COMMAND did.
    """
    here, cap = Workspace(), microcents(parse_amount(usd))
    _refuse_what_cannot_be_capped(here.env, cap)
    if summary_path:
        summary_path.write_bytes(b"")  # A bad path is found now, and no old summary is left.
    here.warn_of_config_problems()
    view = view_of(here.db, here.paths, here.env, here.now_ms, "", here.project)
    started = starting.begin(view, cap)
    env = starting.environment(started, here.paths, here.env, tools=tools)
    try:
        child = Child(command, env)
    except OSError as error:
        _warn(f"{command[0]} cannot be run: {error.strerror}.")
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN)
    from mcp_cost.features.jobs.watch import Watch  # psutil loads while Claude Code does.

    watch = Watch(started, here.db, here.prices, here.paths)
    code = watch.follow(child)
    runs, has_team = watch.outcomes(), manifest.features()["team"].in_use
    synced = _sync_team(env) if has_team and has_team(view.settings, env) else None
    summary = Summary(started.id, cap, runs, code, synced)
    _publish(summary, summary_path, here.env.get("GITHUB_STEP_SUMMARY"))
    sys.exit(summary.exit_code)


def _refuse_what_cannot_be_capped(env: Mapping[str, str], cap: int) -> None:
    if not cap:
        raise UserError("--usd must be above 0.")
    if not terminal.can_enforce(env):
        raise UserError(terminal.NEEDS_WSL)
    if env.get(job.VARIABLE):
        raise UserError("This is already part of a job, and a job has one cap. Leave out `run`.")


def _sync_team(env: Mapping[str, str]) -> bool:
    launcher = Path(plugin_root(), "hooks", "run.sh")
    try:
        done = subprocess.run(
            ["sh", launcher, "cli", "team", "sync"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TEAM_SYNC_WITHIN_S,
        )
    except subprocess.TimeoutExpired:
        return False
    if done.returncode:
        click.echo(done.stdout + done.stderr, err=True, nl=False)
    return not done.returncode


def _publish(summary: Summary, json_path: Path | None, markdown_path: str | None) -> None:
    for warning in summary.warnings():
        _warn(warning)
    try:
        if json_path:
            json_path.write_text(json.dumps(summary.to_json(), indent=2) + "\n", encoding="utf-8")
        if markdown_path:
            with open(markdown_path, "a", encoding="utf-8") as page:
                page.write(summary.to_markdown())
    except OSError as error:  # The exit status must still say how the job went.
        _warn(f"The summary cannot be written to {error.filename}: {error.strerror}.")


def _warn(text: str) -> None:
    click.echo(f"mcp-cost: {printable(text, 700)}", err=True)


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
