"""`install` and `uninstall`."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from mcp_cost import apps, command
from mcp_cost.apps.setup import copy_plugin
from mcp_cost.cli.workspace import Workspace
from mcp_cost.config import layers
from mcp_cost.controls import editing
from mcp_cost.errors import UserError
from mcp_cost.features.overview import screen
from mcp_cost.features.statusline import commands
from mcp_cost.guard.starting import acknowledge
from mcp_cost.ledger.db import get_meta

USUAL = apps.named(apps.NAMES[0])
app_option = click.option(
    "--app",
    type=click.Choice([app.name for app in apps.having("setup")]),
    default=USUAL.name,
    show_default=True,
    callback=lambda context, option, name: apps.named(name),
    help="The coding agent.",
)


@click.command()
@app_option
def install(app: apps.App) -> None:
    """Add the hooks and the MCP server to an app. Safe to repeat."""
    here = Workspace()
    setup = app.setup(here.env)
    others = [
        f"{other.title} is on this machine. Guard it with `{other.installer}`."
        for other in apps.having("setup")
        if other != app and (its := other.setup(here.env)).is_here() and not its.is_installed()
    ]
    if not command.can_enforce(here.env):
        raise UserError(command.NEEDS_WSL)
    if not setup.is_here():
        missing = (
            f"{app.title} is not on PATH, so it is not guarded. Get it with "
            f"`npm install -g {app.package}`, then run `{app.installer}`."
        )
        raise UserError(" ".join([missing, *others]))
    copy_plugin(Path(here.paths.installed_plugin))
    notes = setup.install(here.paths.installed_plugin)
    if command.linked(here.paths):  # The copy that it led to may just have been removed.
        command.link_to(here.paths, command.launcher(here.paths.installed_plugin))

    if get_meta(here.db, "acknowledged") is None:
        acknowledge(here.db, layers.load(here.paths, {}))
    click.echo(f"Installed. New {app.title} sessions are guarded (mode: {here.settings['mode']}).")
    click.echo("\n".join([*notes, *others, ""]))
    click.echo(screen.render(here))


@click.command()
@app_option
def uninstall(app: apps.App) -> None:
    """Take the hooks and the MCP server out of an app. The ledger and config stay."""
    here = Workspace()
    if editing.inside_an_app(here.db, here.env):
        raise UserError("Run this in a terminal of your own, not from a coding agent.")
    app.setup(here.env).uninstall()
    if app == USUAL and (restored := commands.restore(here.paths)):
        click.echo(restored)
    others = [other for other in apps.having("setup") if other != app]
    if left := [other.title for other in others if other.setup(here.env).is_installed()]:
        click.echo(f"Uninstalled from {app.title}. It is still in {', '.join(left)}.")
        return
    if command.linked(here.paths):
        Path(command.link(here.paths)).unlink()
    shutil.rmtree(here.paths.installed_plugin, ignore_errors=True)
    click.echo(f"Uninstalled. Your ledger and config are still in {here.paths.home}.")
