"""`install` and `uninstall`."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from mcp_cost import command
from mcp_cost.apps.claude_code import install as registration
from mcp_cost.cli.workspace import Workspace
from mcp_cost.config import layers
from mcp_cost.controls import editing, status
from mcp_cost.controls.sessions import view_of
from mcp_cost.errors import UserError
from mcp_cost.features.replay.suggest import enough_history
from mcp_cost.features.statusline import commands
from mcp_cost.guard.starting import acknowledge
from mcp_cost.ledger.db import get_meta

GET_CLAUDE = (
    "Claude Code is not on PATH, so nothing is guarded yet. Get it with "
    "`npm install -g @anthropic-ai/claude-code`, then run `mcp-cost install`."
)


@click.command()
def install() -> None:
    """Register the plugin with Claude Code. Safe to repeat."""
    here = Workspace()
    if not command.can_enforce(here.env):
        raise UserError(command.NEEDS_WSL)
    if not shutil.which("claude"):
        raise UserError(GET_CLAUDE)
    registration.install(Path(here.paths.installed_plugin))
    if command.linked(here.paths):  # The copy that it led to may just have been removed.
        command.link_to(here.paths, command.launcher(here.paths.installed_plugin))

    if get_meta(here.db, "acknowledged") is None:
        acknowledge(here.db, layers.load(here.paths, {}))
    here.warn_of_config_problems()
    here.catch_up()
    click.echo(
        f"Installed. New Claude Code sessions are guarded (mode: {here.settings['mode']}).\n"
    )
    fresh = view_of(here.db, here.paths, here.env, here.now_ms, "", here.project)
    click.echo("\n".join(status.limit_table(fresh)))
    click.echo(f"\nChange one with `mcp-cost limit session_usd 40`, or in {here.paths.config}.")
    if enough_history(here.db):
        click.echo("You have enough history for `mcp-cost suggest` to propose limits that fit you.")


@click.command()
def uninstall() -> None:
    """Remove the plugin from Claude Code. The ledger and config stay."""
    here = Workspace()
    if editing.inside_an_app(here.db, here.env):
        raise UserError("Run this in a terminal of your own, not from Claude Code.")
    if not shutil.which("claude"):
        raise UserError("Claude Code is not on PATH, so the plugin cannot be removed from it.")
    registration.uninstall()
    if restored := commands.restore(here.paths):
        click.echo(restored)
    if command.linked(here.paths):
        Path(command.link(here.paths)).unlink()
    shutil.rmtree(here.paths.installed_plugin, ignore_errors=True)
    click.echo(f"Uninstalled. Your ledger and config are still in {here.paths.home}.")
