"""The command table, and the one place where a failure becomes a message."""

from __future__ import annotations

import sqlite3
import sys
from importlib import import_module

import click

from mcp_cost import __version__
from mcp_cost.errors import UserError
from mcp_cost.store.db import is_damage
from mcp_cost.text import printable

# Name: module and function. A command's module is imported only when it is run.
COMMANDS = {
    "install": "install:install",
    "uninstall": "install:uninstall",
    "status": "status:status",
    "check": "status:check",
    "limit": "controls:limit",
    "pause": "controls:pause",
    "resume": "controls:resume",
    "log": "status:log",
    "doctor": "status:doctor",
    "report": "report:report",
    "watch": "watch:watch",
    "replay": "replay:replay",
    "suggest": "replay:suggest",
    "pace": "pace:pace",
    "calibrate": "pace:calibrate",
    "statusline": "statusline:statusline",
    "audit": "audit:audit",
    "find": "audit:find",
    "prices": "prices:prices",
    "import": "importing:import_settings",
    "team": "team:team",
    "serve": "serve:serve",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, function = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"mcp_cost.cli.{module}"), function)
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcp-cost")
def cli() -> None:
    """Meter Claude Code's spend, and stop it before a limit is crossed."""


def main(arguments: list[str] | None = None) -> None:
    try:
        cli.main(arguments, prog_name="mcp-cost")
    except UserError as error:
        _fail(str(error))
    except sqlite3.Error as error:
        advice = "Run `mcp-cost doctor` to set it aside and rebuild it." if is_damage(error) else ""
        _fail(f"The ledger cannot be used: {error}. {advice}")
    except OSError as error:
        _fail(f"{error.filename or 'A file'} cannot be used: {error.strerror}.")


def _fail(message: str) -> None:
    lines = [printable(line, 2000) for line in message.strip().splitlines()]
    click.echo("mcp-cost: " + "\n".join(lines), err=True)
    sys.exit(2)
