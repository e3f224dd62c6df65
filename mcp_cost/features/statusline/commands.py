"""`statusline`, and putting it in and out of Claude Code's settings."""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from mcp_cost import guard
from mcp_cost.cli.workspace import Workspace
from mcp_cost.config.document import load_json
from mcp_cost.errors import UserError
from mcp_cost.features.statusline import draw as drawing
from mcp_cost.features.statusline.words import MARK, RECORD_ONLY, is_installed, settings_file
from mcp_cost.files import write_whole
from mcp_cost.paths import Paths
from mcp_cost.text import printable

KEY = "statusLine"
_COMPOSED = "input=$(cat); "


@click.group(invoke_without_command=True)
@click.pass_context
def statusline(ctx: click.Context) -> None:
    """Draw the status line from Claude Code's JSON, or install it."""
    if ctx.invoked_subcommand is None:
        drawing.main()


@statusline.command()
@click.option("--compose", is_flag=True, help="Keep your own line, and draw ours below it.")
@click.option("--replace", is_flag=True, help="Draw ours in place of your own.")
@click.option("--record-only", is_flag=True, help="Record your allowance, and draw nothing.")
def install(compose: bool, replace: bool, record_only: bool) -> None:
    """Make this Claude Code's status line. Safe to repeat."""
    chosen = compose + replace + record_only
    if chosen > 1:
        raise UserError("Give only one of --compose, --replace and --record-only.")
    paths = Workspace().paths
    path, backup = _files(paths)
    settings = _load(path)
    theirs = settings.get(KEY)
    repeated = MARK in _command_of(theirs)
    if repeated:
        if not chosen:
            record_only = _command_of(theirs).endswith(RECORD_ONLY)
            compose = _command_of(theirs).startswith(_COMPOSED)
        theirs = _load(backup).get(KEY)
    elif theirs and not chosen:
        compose = _ask(theirs) == "compose"

    # Claude Code does not redraw for a refused prompt or a slash command, so it needs a timer.
    line = {"type": "command", "command": f"{_own_command(paths)} {MARK}", "refreshInterval": 5}
    if record_only:
        command = _recording(_command_of(theirs), _own_command(paths))
        line = {
            **(theirs if isinstance(theirs, dict) else {}),
            "type": "command",
            "command": command,
        }
    elif compose and _command_of(theirs):
        line = {**(theirs or {}), "command": _composed(_command_of(theirs), _own_command(paths))}
    if not repeated:
        backup.unlink(missing_ok=True)
        if path.exists():
            write_whole(str(backup), path.read_bytes())
    _save(path, {**settings, KEY: line})
    what = "Recording, with your line left as it was," if record_only else "The status line"
    click.echo(f"{what} is installed in {path}.")
    if backup.exists():
        click.echo(f"The earlier settings are kept in {backup}.")
    click.echo("`mcp-cost statusline uninstall` undoes this.")


@statusline.command()
def uninstall() -> None:
    """Put back the status line you had before."""
    click.echo(
        restore(Workspace().paths) or "Our status line is not installed. Nothing was changed."
    )


def restore(paths: Paths) -> str | None:
    """Undo `install` and say what was done. None if the line in use is not ours."""
    path, backup = _files(paths)
    if not is_installed(paths):
        return None
    settings, before = _load(path), _load(backup)
    if MARK not in _command_of(settings.get(KEY)):
        return None
    if {**settings, KEY: None} != {
        **before,
        KEY: None,
    }:  # Changed since, so only our key goes back.
        settings[KEY] = before.get(KEY)
        _save(path, {name: v for name, v in settings.items() if name != KEY or KEY in before})
    elif backup.exists():
        write_whole(str(path), backup.read_bytes())
    else:
        path.resolve().unlink()
    backup.unlink(missing_ok=True)
    return "Your own status line is back." if before.get(KEY) else "The status line is removed."


def _ask(theirs: object) -> str:
    shown = printable(_command_of(theirs) or json.dumps(theirs), 100)
    click.echo(f"You have a status line already: {shown}")
    try:
        answer: str = click.prompt(
            "Draw ours below it (compose), or in its place (replace)?",
            type=click.Choice(["compose", "replace", "cancel"], case_sensitive=False),
            default="cancel",
        )
    except click.Abort:
        answer = "cancel"
    if answer == "cancel":
        raise UserError(
            "Nothing was changed. Give --compose or --record-only to keep your line, or --replace."
        )
    return answer


def _own_command(paths: Paths) -> str:
    """The plugin's copy if `mcp-cost install` made one, since that outlives this environment."""
    launcher = Path(paths.installed_plugin, "hooks/run.sh")
    if launcher.exists():
        return shlex.join(["sh", str(launcher), "statusline"])
    entry = Path(guard.__file__).with_name("__main__.py")
    return shlex.join([sys.executable, "-SI", str(entry), "statusline"])


def _composed(theirs: str, ours: str) -> str:
    """Each gets the JSON. Theirs runs in a subshell, so that it cannot end or garble ours."""
    feed = """printf '%s\\n' "$input" |"""
    return (
        f"{_COMPOSED}first=$({feed} eval {shlex.quote(theirs)}); "
        f"""[ -z "$first" ] || printf '%s\\n' "$first"; {feed} {ours} {MARK}"""
    )


def _recording(theirs: str, ours: str) -> str:
    """Their output and exit status are the command's own, and ours runs beside it unseen."""
    feed = """printf '%s\\n' "$input" |"""
    return (
        f"{_COMPOSED}{feed} {ours} >/dev/null 2>&1 & "
        f"{feed} (eval {shlex.quote(theirs)}); ended=$?; wait; exit $ended {MARK}{RECORD_ONLY}"
    )


def _command_of(line: object) -> str:
    command = line.get("command") if isinstance(line, dict) else None
    return command if isinstance(command, str) else ""


def _files(paths: Paths) -> tuple[Path, Path]:
    """The backup lies beside the settings, so that wiping our state does not lose it."""
    path = Path(settings_file(paths))
    return path, path.with_name("settings.json.before-mcp-cost")


def _load(path: Path) -> dict[str, Any]:
    try:
        return (load_json(str(path)) or ({}, ""))[0]
    except UserError as error:
        raise UserError(f"{error} Nothing was changed.") from None


def _save(path: Path, settings: dict[str, Any]) -> None:
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    write_whole(str(path), text.encode("utf-8", "backslashreplace"))
