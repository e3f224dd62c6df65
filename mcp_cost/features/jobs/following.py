"""The rest of `run`, once the command has started: watch it, then say how it went."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

import click

from mcp_cost import manifest
from mcp_cost.cli.workspace import Workspace
from mcp_cost.core.job import Job
from mcp_cost.features.jobs.child import Child
from mcp_cost.features.jobs.summary import Summary
from mcp_cost.features.jobs.watch import Watch
from mcp_cost.paths import plugin_root
from mcp_cost.text import printable

TEAM_SYNC_WITHIN_S = 30


def follow(
    child: Child, job: Job, cap: int, env: Mapping[str, str], summary_path: str | None
) -> int:
    """Returns the job's exit status."""
    here = Workspace()
    here.warn_of_config_problems()
    watch, has_team = Watch(job, env, here.db, here.prices), manifest.features()["team"].in_use
    code = watch.follow(child)
    runs = watch.outcomes()
    synced = _sync_team(env) if has_team and has_team(here.settings, env) else None
    summary = Summary(job.id, cap, runs, code, synced)
    _publish(summary, summary_path, env.get("GITHUB_STEP_SUMMARY"))
    return summary.exit_code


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


def _publish(summary: Summary, json_path: str | None, markdown_path: str | None) -> None:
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
