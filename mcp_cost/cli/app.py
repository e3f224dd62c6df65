"""The command table, and the one place where a failure becomes a message."""

from __future__ import annotations

import io
import os
import sqlite3
import sys
from typing import Any, TextIO

import click

from mcp_cost import __version__, command, manifest
from mcp_cost.errors import UserError
from mcp_cost.ledger.db import is_damage
from mcp_cost.paths import Paths
from mcp_cost.text import printable

# A command's module is imported only when it is run.
COMMANDS = {
    **{name: f"cli.install:{name}" for name in ("install", "uninstall")},
    **{name: f"cli.status:{name}" for name in ("status", "log")},
    **{name: f"cli.controls:{name}" for name in ("limit", "pause", "resume")},
    **manifest.targets("commands"),
    "serve": "cli.serve:serve",
}
_FOR_PROGRAMS = {"--json", "--csv", "--focus", "serve"}  # Their output is data.


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return manifest.load(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap a long summary, which click would cut."""
        names = self.list_commands(ctx)
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, manifest.load(COMMANDS[name]).get_short_help_str(200)) for name in names]
            )


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcp-cost")
def cli() -> None:
    """Meter Claude Code's spend, and stop it before a limit is crossed."""


class _Spelling:
    """A stream on which each `mcp-cost ...` becomes a command that exists for this user."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(command.spelled_out(text, os.environ))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows lacks most characters.
            stream.reconfigure(errors="backslashreplace")
    sys.stderr = _Spelling(sys.stderr)
    if not _FOR_PROGRAMS.intersection(sys.argv[1:] if arguments is None else arguments):
        sys.stdout = _Spelling(sys.stdout)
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
