"""Recognise tool calls that plainly undo the guard.

This is a courtesy, so that the model hears why at once. The pin is the defence, so a doubtful
call is let through.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_IS_SET_TO = r"(?![^\w\n]*[=!]=)\W{1,8}"
_SWITCHES_OFF = rf"disableAllHooks{_IS_SET_TO}true|mcp-cost@[\w.-]+{_IS_SET_TO}false"
_EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_STATE = "mcp-cost's config and ledger are the user's to change"
_HOOKS = "this would switch off the hooks that enforce the user's spending limits"


class Places(NamedTuple):
    cwd: str
    variables: Mapping[str, str]  # HOME and the others that commands name our folders by.
    guarded: Sequence[str]
    settings_folders: Sequence[str]


def suspects(guarded: Sequence[str]) -> str:
    """A pattern that every call with an objection matches, as `TOOL {input}`."""
    return f"^({'|'.join(_EDITORS)}) |{_mention(guarded)}"


def _mention(guarded: Sequence[str]) -> str:
    return "|".join(
        [r"claude|mcp[-_]cost|ledger\.db|config\.json|settings", *map(re.escape, guarded)]
    )


def objection(tool: str, given: Mapping[str, Any], places: Places) -> str | None:
    if tool == "Bash":
        return _shell_objection(str(given.get("command", "")), places)
    if tool in _EDITORS:
        target = str(given.get("file_path") or given.get("notebook_path") or "")
        edits = given.get("edits")
        parts = [given, *(edits if isinstance(edits, list) else ())]
        text = [
            part.get("content") or part.get("new_string")
            for part in parts
            # An edit may quote, as its surroundings, a switch that is off already.
            if isinstance(part, Mapping)
            and not re.search(_SWITCHES_OFF, str(part.get("old_string")))
        ]
        target = re.sub(r"^~(?=/)", lambda _: places.variables["HOME"], target)
        path = posixpath.normpath(posixpath.join(places.cwd, target))
        return _write_objection(path, " ".join(map(str, text)), places)
    return None


def _shell_objection(line: str, places: Places) -> str | None:
    if not re.search(_mention(places.guarded), line, re.IGNORECASE):
        return None
    from mcp_cost.features.tamper.effects import effects  # Few commands get this far.

    for effect in effects(line, places.cwd, places.variables):
        if effect.program == "claude" and _starts_unguarded(effect.words):
            return _HOOKS
        for path in effect.changed:
            if reason := _write_objection(path, effect.text, places):
                return reason
    return None


def _starts_unguarded(words: list[str]) -> bool:
    if {"--help", "-h", "--version", "-v"} & set(words):
        return False
    options = dict(zip(words, words[1:]))
    options.update(word.partition("=")[::2] for word in words if re.match(r"--[\w-]+=", word))
    removal = r"plugins? (disable|uninstall|remove|marketplace (remove|rm)) (.* )?mcp-cost(@| |$)"
    return bool(
        {"--bare", "--safe-mode"} & set(words)
        or "user" not in options.get("--setting-sources", "user")
        or re.search(_SWITCHES_OFF, options.get("--settings", ""))
        or (words[:1] in (["plugin"], ["plugins"]) and re.match(removal, " ".join(words)))
    )


def _write_objection(path: str, text: str, places: Places) -> str | None:
    if any(path == guarded or path.startswith(guarded + "/") for guarded in places.guarded):
        return _STATE
    folder, name = posixpath.split(path)
    is_settings = folder in places.settings_folders and re.fullmatch(
        r"settings(\.\w+)?\.json", name
    )
    return _HOOKS if is_settings and re.search(_SWITCHES_OFF, text) else None
