"""The command table, and the one place where a failure becomes a message."""

from __future__ import annotations

import os
import sqlite3
import sys

import click

from mcp_cost import __version__, manifest
from mcp_cost.errors import UserError
from mcp_cost.paths import Paths
from mcp_cost.store.db import is_damage
from mcp_cost.text import printable

# A command's module is imported only when it is run.
COMMANDS = {
    **{name: f"cli.install:{name}" for name in ("install", "uninstall")},
    **{name: f"cli.status:{name}" for name in ("status", "check", "log")},
    **{name: f"cli.controls:{name}" for name in ("limit", "pause", "resume")},
    **manifest.targets("commands"),
    "serve": "cli.serve:serve",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return manifest.load(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None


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
        damaged = is_damage(error, Paths(os.environ).ledger)
        advice = "Run `mcp-cost doctor` to set it aside and rebuild it." if damaged else ""
        _fail(f"The ledger cannot be used: {error}. {advice}")
    except OSError as error:
        _fail(f"{error.filename or 'A file'} cannot be used: {error.strerror}.")


def _fail(message: str) -> None:
    lines = [printable(line, 2000) for line in message.strip().splitlines()]
    click.echo("mcp-cost: " + "\n".join(lines), err=True)
    sys.exit(2)
