"""`run`: start a command so that all that it spends comes from one cap, and say how it went."""

from __future__ import annotations

import gc
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import click

from mcp_cost import apps, manifest, processes
from mcp_cost import command as terminal
from mcp_cost.apps import prices
from mcp_cost.apps.setup import Launch, job_plugin
from mcp_cost.cli.workspace import Workspace
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.wording import ON_ERROR
from mcp_cost.errors import UserError
from mcp_cost.features.jobs.outcome import JobSummary, Refusal
from mcp_cost.features.jobs.watch import Child, JobWatch
from mcp_cost.guard import facts, starting
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import Transaction, connect, set_meta
from mcp_cost.money import microcents, parse_amount
from mcp_cost.paths import Paths, plugin_root
from mcp_cost.proxy import Proxy
from mcp_cost.text import printable

CANNOT_RUN, NOT_FOUND = 126, 127  # As in a shell.
TEAM_SYNC_WITHIN_S = 30


@click.command(context_settings={"allow_interspersed_args": False}, no_args_is_help=True)
@click.option("--usd", required=True, metavar="N", help="The most that the whole job may spend.")
@click.option("--proxy", is_flag=True, help="Also hold what loads no hooks, by its base URL.")
@click.option("--summary", metavar="FILE", help="Write how it went to this file, as JSON.")
@click.option("--tools", is_flag=True, help="Also load the MCP tools, skills and subagents.")
@click.argument("command", nargs=-1, required=True)
def run(usd: str, proxy: bool, summary: str | None, tools: bool, command: tuple[str, ...]) -> None:
    """Run a command under one cap.

    Every coding agent that COMMAND starts spends from it. Exits 3 after a stop, 4 if anything was
    or would have been unguarded, and otherwise as COMMAND did.
    """
    cap = microcents(parse_amount(usd))
    _refuse_what_cannot_be_capped(os.environ, cap)
    if summary:
        open(summary, "w").close()  # A bad path is found now, and no old summary is left.
    ended = _run(cap, command, Proxy() if proxy else None, tools=tools)
    _publish(ended, summary, os.environ.get("GITHUB_STEP_SUMMARY"))
    sys.exit(ended.exit_code)


def _run(cap: int, command: Sequence[str], proxy: Proxy | None, *, tools: bool) -> JobSummary:
    here = Workspace()
    here.warn_of_config_problems()
    job = Job(here.now_ms, int.from_bytes(os.urandom(4), "big"), cap)
    try:
        with Transaction(here.db):  # The job's processes share the cap through it alone.
            set_meta(here.db, "job_began_ms", job.began_ms)
        job = on_top_of_parent(job, here.env)
    except (sqlite3.Error, OSError, UserError) as error:
        why = f"Nothing was started, as the ledger cannot be used ({str(error).rstrip('.')})."
        return JobSummary(
            job.id, cap, stop=Refusal(ON_ERROR, f"{why} `mcp-cost doctor` says more.")
        )
    launch = _launch(job, command, here, proxy, tools=tools)
    if isinstance(launch, str):
        return JobSummary(job.id, cap, unguarded=f"Nothing was started. {launch}")
    if proxy:
        proxy.start(launch.env)
    try:
        child = Child(launch.command, launch.env)
    except OSError as error:
        click.echo(f"mcp-cost: {printable(command[0])} cannot be run: {error.strerror}.", err=True)
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN)
    try:
        watch = JobWatch(job, launch.env, here.db, here.prices, proxy)
        gc.freeze()  # Or the exit would spend longer on the modules than on the summary.
        ended = watch.summary(cap, watch.follow(child))
    finally:
        child.process.terminate()  # Only if we failed: nothing would be watching it.
    has_team = manifest.features()["team"].in_use
    if has_team and has_team(here.settings, launch.env):
        return ended._replace(team_synced=_sync_team(launch.env))
    return ended


def _refuse_what_cannot_be_capped(env: Mapping[str, str], cap: int) -> None:
    if not cap:
        raise UserError("--usd must be above 0.")
    if not terminal.can_enforce(env):
        raise UserError(terminal.NEEDS_WSL)
    if env.get(VARIABLE):
        raise UserError("This is already part of a job, and a job has one cap. Leave out `run`.")


def on_top_of_parent(job: Job, env: Mapping[str, str]) -> Job:
    """A job started from a session stays in that session's budget, so its cap comes on top."""
    if not (apps.calling(env) or env.get(starting.PARENT_VARIABLE)):
        return job
    now_ms = job.began_ms
    paths = Paths(starting.with_parent_home(env, now_ms))
    with closing(connect(paths.ledger, now_ms)) as db:
        ancestors = starting.ancestors(db, env, processes.lineage(os.getppid()), now_ms)
        if not ancestors:
            return job
        view = View(db, paths, env, prices.load(paths, ancestors[0].settings), ancestors[0], now_ms)
        spent = facts.recorded(view, "", LIMITS["session_usd"], 0, None)
    return job._replace(limit=job.limit + spent)


def _launch(
    job: Job, command: Sequence[str], here: Workspace, proxy: Proxy | None, *, tools: bool
) -> Launch | str:
    """What to start, or why it could not be held. Any command may go on to start any app."""
    env = {
        **(proxy.environment(here.env) if proxy else here.env),
        VARIABLE: job.id,
        "MCP_COST_HOME": here.paths.home,  # The command may give an app another config folder.
        "MCP_COST_PYTHON": sys.executable,
    }
    plugin = str(job_plugin(here.paths, tools=tools))
    launch = Launch(command, env, plugin, tools, proxy.route if proxy else None)
    for app in apps.having("setup"):
        changed = app.setup(here.env).for_job(launch)
        if isinstance(changed, str):
            return changed
        launch = changed
    return launch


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


def _publish(summary: JobSummary, json_path: str | None, markdown_path: str | None) -> None:
    for warning in summary.warnings():
        _warn(warning)
    try:
        if json_path:
            Path(json_path).write_text(
                json.dumps(summary.to_json(), indent=2) + "\n", encoding="utf-8"
            )
        if markdown_path:
            with open(markdown_path, "a", encoding="utf-8") as page:
                page.write(summary.to_markdown())
    except OSError as error:  # The exit status must still say how the job went.
        _warn(f"The summary cannot be written to {error.filename}: {error.strerror}.")


def _warn(text: str) -> None:
    click.echo(f"mcp-cost: {printable(text, 700)}", err=True)
