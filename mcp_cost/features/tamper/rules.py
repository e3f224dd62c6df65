"""Recognise tool calls that plainly undo the guard.

This is a courtesy, so that the model hears why at once. The pin is the defence, so a doubtful
call is let through.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence

from mcp_cost.hints import Any, NamedTuple

_CHANGE_ALL = {"rm", "mv", "unlink", "shred", "truncate", "tee", "chmod", "chown", "touch"}
_CHANGE_LAST = {"cp", "ln", "install", "rsync"}
_SWITCHES_OFF = r"""disableAllHooks\W{1,6}true|mcp-cost@[\w.-]+\W{1,8}false"""
_STATE = "mcp-cost's config and ledger are the user's to change"
_HOOKS = "this would switch off the hooks that enforce the user's spending limits"


class Places(NamedTuple):
    cwd: str
    variables: Mapping[str, str]  # HOME and the others that commands name our folders by.
    guarded: Sequence[str]
    settings_folders: Sequence[str]


def objection(tool: str, given: Mapping[str, Any], places: Places) -> str | None:
    if tool == "Bash":
        return _shell_objection(str(given.get("command", "")), places)
    if tool in ("Write", "Edit", "MultiEdit", "NotebookEdit"):
        target = str(given.get("file_path") or given.get("notebook_path") or "")
        edits = given.get("edits")
        parts = [given, *(edits if isinstance(edits, list) else ())]
        text = [p.get("content") or p.get("new_string") for p in parts if isinstance(p, Mapping)]
        return _write_objection(target, " ".join(map(str, text)), places)
    return None


def _shell_objection(line: str, places: Places) -> str | None:
    names = ("claude", "mcp-cost", "mcp_cost", "ledger.db", "config.json", "settings")
    lowered = line.lower()
    if not any(name in lowered for name in names) and not any(p in line for p in places.guarded):
        return None
    from mcp_cost.features.tamper import shell  # Few commands get this far.

    for command in shell.commands(line):
        program, words = command.program, command.words
        operands = [word for word in words if not word.startswith("-")]
        if program == "claude" and _starts_unguarded(words):
            return _HOOKS
        targets = list(command.writes)
        if program == "cd" and operands:
            places = places._replace(cwd=_resolve(operands[0], places))
        elif program in _CHANGE_ALL:
            targets += operands
        elif program in _CHANGE_LAST:
            targets += operands[-1:]
        elif program in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", w) for w in words):
            targets += operands[1:]
        elif program == "dd":
            targets += [word[3:] for word in words if word.startswith("of=")]
        elif program == "sqlite3" and re.search(r"(?i)\b(delete|update|insert|drop|alter)\b", line):
            targets += operands[:1]
        for target in targets:
            if reason := _write_objection(target, line, places):
                return reason
    return None


def _starts_unguarded(words: list[str]) -> bool:
    line = " ".join(words)
    sources = re.search(r"--setting-sources[= ](\S*)", line + " ")
    return bool(
        {"--bare", "--safe-mode"} & set(words)
        or (sources and "user" not in sources[1])
        or re.search(rf"--settings[= ].*({_SWITCHES_OFF})", line)
        or re.match(r"plugins? (disable|uninstall|remove|marketplace (remove|rm)) .*mcp-cost", line)
    )


def _write_objection(target: str, text: str, places: Places) -> str | None:
    path = _resolve(target, places)
    if any(path == guarded or path.startswith(guarded + "/") for guarded in places.guarded):
        return _STATE
    folder, name = posixpath.split(path)
    is_settings = folder in places.settings_folders and re.fullmatch(
        r"settings(\.\w+)?\.json", name
    )
    return _HOOKS if is_settings and re.search(_SWITCHES_OFF, text) else None


def _resolve(word: str, places: Places) -> str:
    word = re.sub(r"^~(?=/|$)", "$HOME", word)
    word = re.sub(r"\$\{?(\w+)\}?", lambda found: places.variables.get(found[1], found[0]), word)
    return posixpath.normpath(posixpath.join(places.cwd, word))
