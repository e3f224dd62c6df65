"""The command table, and the one place where a failure becomes a message."""

from __future__ import annotations

import codecs
import io
import os
import sqlite3
import sys
from typing import Any, TextIO
from unicodedata import normalize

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


JOBS = {
    "See where the money went": ("report", "why", "status", "watch", "log", "pace"),
    "Set limits": ("limit", "budget", "suggest", "replay", "team", "run", "check"),
    "Steer running sessions": ("extend", "stop", "pause", "resume"),
    "Spend less": ("save", "audit", "find"),
    "Set up": ("install", "uninstall", "doctor"),  # And whichever command is named nowhere here.
}
# What is drawn, for a code page that lacks it.
_PLAIN = dict(zip("─█▁▂▃▄▅▆▇…←→·", "-#_.:-=+*~<>."))


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return manifest.load(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = "".join(f" Did you mean {n}?" for n in get_close_matches(args[0], COMMANDS, 1))
            ctx.fail(f"There is no command {printable(args[0], 40)!r}.{near}")
        _refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        jobs = {job: [name for name in names if name in COMMANDS] for job, names in JOBS.items()}
        jobs["Set up"] += sorted(set(COMMANDS).difference(*jobs.values()))
        longest = max(map(len, COMMANDS))
        for job, names in jobs.items():
            about = (manifest.load(COMMANDS[name]).get_short_help_str(200) for name in names)
            with formatter.section(job):
                formatter.write_dl(list(zip((name.ljust(longest) for name in names), about)))


def _refuse_repeats(group: click.Group, parent: click.Context, args: list[str]) -> None:
    """Of an option that takes one value, click would keep the last and drop the rest unsaid."""
    if not args or not (found := group.get_command(parent, args[0])):
        return
    ctx = click.Context(found, parent, args[0], **found.context_settings, resilient_parsing=True)
    _, rest, given = found.make_parser(ctx).parse_args(args[1:])
    seen: dict[str | None, click.Parameter] = {}
    for option in given:
        if not isinstance(option, click.Option) or option.multiple or option.count:
            continue
        harmless = option.is_flag and not option.secondary_opts and seen.get(option.name) is option
        if option.name in seen and not harmless:
            raise UserError(f"{option.opts[-1]} was given more than once, and takes one value.")
        seen[option.name] = option
    if isinstance(found, click.Group):
        _refuse_repeats(found, ctx, rest)


@click.group(
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="mcp-cost")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """See what your coding agents spend, and stop them before a limit is crossed.

    With no command, it shows where things stand.
    """
    if not ctx.invoked_subcommand:
        from mcp_cost.cli.workspace import Workspace
        from mcp_cost.features.overview import screen

        click.echo(screen.render(Workspace()))


def _plainly(error: UnicodeError) -> tuple[str, int]:
    """One character for each that the stream cannot hold, so that columns stay in line."""
    assert isinstance(error, UnicodeEncodeError)
    bare = (_PLAIN.get(c) or normalize("NFD", c)[0] for c in error.object[error.start : error.end])
    return "".join(c if c.isascii() else "?" for c in bare), error.end


class _Spelling:
    """A stream on which each `mcp-cost ...` becomes a command that exists for this user."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(command.spelled_out(text, os.environ))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main(arguments: list[str] | None = None) -> None:
    codecs.register_error("mcp_cost.plainly", _plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows lacks most characters.
            stream.reconfigure(errors="mcp_cost.plainly")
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
