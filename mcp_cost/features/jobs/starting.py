"""`run`: make every Claude Code that a command starts load the guard and share one cap.

It imports little before it starts the command. The rest loads while Claude Code does.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Mapping

import click

from mcp_cost import clock
from mcp_cost import command as terminal
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.errors import UserError
from mcp_cost.features.jobs import plugin
from mcp_cost.features.jobs.child import Child
from mcp_cost.money import microcents, parse_amount
from mcp_cost.paths import Paths
from mcp_cost.text import printable

SERVER_WAIT_MS = 30_000
CANNOT_RUN, NOT_FOUND = 126, 127  # As in a shell.


@click.command(context_settings={"allow_interspersed_args": False}, no_args_is_help=True)
@click.option("--usd", required=True, metavar="N", help="The most that the whole job may spend.")
@click.option("--summary", metavar="FILE", help="Write how it went to this file, as JSON.")
@click.option("--tools", is_flag=True, help="Also load the MCP tools, skills and subagents.")
@click.argument("command", nargs=-1, required=True)
def run(usd: str, summary: str | None, tools: bool, command: tuple[str, ...]) -> None:
    """Run a command under one cap.

    Every Claude Code that COMMAND starts spends from it. Exits 3 after a stop, 4 if anything ran
    unguarded, and otherwise as COMMAND did.
    """
    cap = microcents(parse_amount(usd))
    _refuse_what_cannot_be_capped(os.environ, cap)
    if summary:
        open(summary, "w").close()  # A bad path is found now, and no old summary is left.
    job = begin(os.environ, cap, clock.now_ms())
    env = _environment(job, os.environ, tools=tools)
    try:
        child = Child(command, env)
    except OSError as error:
        click.echo(f"mcp-cost: {printable(command[0])} cannot be run: {error.strerror}.", err=True)
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN)
    try:
        from mcp_cost.features.jobs.following import follow

        gc.freeze()  # Or the exit would spend longer on the modules than on the summary.
        sys.exit(follow(child, job, cap, env, summary))
    finally:
        child.process.terminate()  # Only if we failed: nothing would be watching it.


def _refuse_what_cannot_be_capped(env: Mapping[str, str], cap: int) -> None:
    if not cap:
        raise UserError("--usd must be above 0.")
    if not terminal.can_enforce(env):
        raise UserError(terminal.NEEDS_WSL)
    if env.get(VARIABLE):
        raise UserError("This is already part of a job, and a job has one cap. Leave out `run`.")


def begin(env: Mapping[str, str], cap: int, now_ms: int) -> Job:
    """A job started from a session stays in that session's budget, so its cap comes on top."""
    if env.get("CLAUDECODE") or env.get("MCP_COST_PARENT"):
        from mcp_cost.features.jobs.parent import spent_by_parent

        cap += spent_by_parent(env, now_ms)
    return Job(now_ms, int.from_bytes(os.urandom(4), "big"), cap)


def _environment(job: Job, env: Mapping[str, str], *, tools: bool) -> dict[str, str]:
    """A plugin named in CLAUDE_CODE_PLUGIN_DIRS takes the place of an installed one of its name."""
    paths = Paths(env)
    if os.pathsep in paths.home:
        raise UserError(f"Claude Code cannot load a plugin from {paths.home}. Set MCP_COST_HOME.")
    folders = [str(plugin.folder(paths, tools=tools)), env.get("CLAUDE_CODE_PLUGIN_DIRS")]
    return {
        **({"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(SERVER_WAIT_MS)} if tools else {}),
        **env,
        VARIABLE: job.id,
        "CLAUDE_CODE_PLUGIN_DIRS": os.pathsep.join(filter(None, folders)),
        "MCP_COST_HOME": paths.home,  # The command may give Claude Code another config folder.
        "MCP_COST_PYTHON": sys.executable,
    }
