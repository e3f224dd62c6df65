"""Recognise tool calls that plainly undo the guard.

This is a courtesy, so that the model hears why at once. The defence is that a running session
keeps its limits, and that our commands know a model's shell. So a doubtful call is let through.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mcp_cost.apps import App
from mcp_cost.features.tamper import shell
from mcp_cost.fields import objects_of

_OURS = "mcp-cost's config, ledger and hooks are the user's to change"
_HOOKS = "this would switch off the hooks that enforce the user's spending limits"
_PATCHED = r"(?ms)^\*\*\* (?:Add|Update|Delete) File: ([^\n]+)(.*?)(?=^\*\*\* |\Z)"


class Places(NamedTuple):
    cwd: str
    variables: Mapping[str, str]  # HOME and the others that commands name our folders by.
    ours: Sequence[str]
    settings: Sequence[str]  # The app's files, in which our hooks can be switched off.


def suspects(app: App, places: Places) -> str:
    """A pattern that every call with an objection matches."""
    names = {app.program, *map(os.path.basename, (*places.ours, *places.settings))}
    return "|".join([r"mcp[-_]cost|ledger\.db|config\.json", *map(re.escape, sorted(names))])


def objection(app: App, tool: str, given: Mapping[str, Any], places: Places) -> str | None:
    writes: list[tuple[str, str]] = []
    if tool in app.tampering.editors:
        for name, text in _edits(given, app.tampering.in_settings):
            name = re.sub(r"^~(?=/)", lambda _: places.variables["HOME"], name)
            writes.append((os.path.normpath(os.path.join(places.cwd, name)), text))
    elif tool in app.tampering.shells:
        for command in shell.commands(str(given.get("command")), places.cwd, places.variables):
            if command.program == app.program and _starts_unguarded(app, command.arguments):
                return _HOOKS
            writes += [(path, command.text) for path in command.changed]
    for path, text in writes:
        if any(f"{path}/".startswith(f"{own}/") for own in places.ours):
            return _OURS
        if path in places.settings and re.search(app.tampering.in_settings, text):
            return _HOOKS
    return None


def _edits(given: Mapping[str, Any], switched_off: str) -> Iterator[tuple[str, str]]:
    """Each file that an editing tool names, and the text that it puts there."""
    name = given.get("file_path") or given.get("filePath") or given.get("notebook_path")
    if not name:
        for name, change in re.findall(_PATCHED, "\n".join(map(str, given.values()))):
            yield name, "\n".join(re.findall(r"(?m)^\+(.*)", change))
        return
    for edit in (given, *objects_of(given, "edits")):
        # An edit may quote, as its surroundings, a switch that is off already.
        quotes = re.search(switched_off, str(edit.get("old_string")))
        yield str(name), "" if quotes else str(edit.get("content") or edit.get("new_string"))


def _starts_unguarded(app: App, arguments: list[str]) -> bool:
    line = "".join(" " + re.sub(r"\s", "\0", word) for word in arguments) + " "
    asks_for_help = re.search(" (--help|-h|--version|-v) ", line)
    return not asks_for_help and bool(re.search(app.tampering.in_arguments, line))
