"""Read one config file, and say exactly where it is wrong."""

from __future__ import annotations

import json
import re
from typing import Any

from mcp_cost.config.keys import FREE, PERSONAL, check
from mcp_cost.config.known import KEYS
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.text import decode, printable

GROUPS = {name.partition(".")[0] for name in KEYS if "." in name}
_MOST_PROBLEMS = 10


def load_json(path: str) -> tuple[dict[str, Any], str] | None:
    """A file's JSON object and its text, or None if there is no file."""
    data = read_small(path)
    if data is None:
        return None

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if found.setdefault(name, value) is not value and found[name] != value:
                line = _line(text, [name, name])
                raise UserError(f"{path} line {line}: {name[:60]!r} is given twice. Keep one.")
        return found

    try:
        text = decode(data)
        document = json.loads(text, object_pairs_hook=once_each)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UserError(f"{path} {_explain(error)}") from None
    except (ValueError, RecursionError):
        raise UserError(f"{path}: a number is too long, or the nesting is too deep.") from None
    if not isinstance(document, dict):
        raise UserError(f"{path} line 1: the file must hold one JSON object, {{...}}.")
    return document, text


def is_harmless(problem: str) -> bool:
    """Whether it is a bad value for a key that guards nothing."""
    named = re.search(r" line \d+: ([\w.]+): (?!there is no such key)", problem)
    return bool(
        named
        and named[1] in KEYS
        and KEYS[named[1]].rule in (FREE, PERSONAL)
        and named[1] != "preset"
    )


def read(path: str) -> tuple[dict[str, Any], list[str]]:
    """The file's valid values by dotted key, and its problems."""
    try:
        document, text = load_json(path) or ({}, "")
    except UserError as error:
        return _what_to_do_about_it(path), [str(error)]
    return validate(path, document, text)


def _what_to_do_about_it(path: str) -> dict[str, Any]:
    """The two keys that say what a broken file leads to, picked out as hooks/run.sh does."""
    try:
        text = decode(read_small(path) or b"", "replace")
    except UserError:
        return {}
    text = re.sub(r"(?s:/\*.*?(\*/|\Z))|(?m:(^|\s)(//|#).*)", "", text)
    found = re.findall(r'"(mode|on_error)"\s*:\s*"(\w+)"', text)
    return {name: value for name, value in found if value in KEYS[name].schema["enum"]}


def validate(path: str, document: dict[str, Any], text: str) -> tuple[dict[str, Any], list[str]]:
    values, problems = {}, []
    for trail, value in _entries(document):
        name = ".".join(trail)
        try:
            if name in GROUPS:
                raise UserError("this must be an object, {...}.")
            if name not in KEYS or len(trail) != name.count(".") + 1:
                raise UserError(f"there is no such key.{suggest(name)}")
            values[name] = check(KEYS[name], value)
        except UserError as error:
            problems.append(f"{path} line {_line(text, trail)}: {printable(name, 60)}: {error}")
            if len(problems) == _MOST_PROBLEMS:
                break
    return values, problems


def suggest(name: str) -> str:
    from difflib import get_close_matches  # Only a mistake needs it.

    name = name[:60].lower()
    tails = {key.rpartition(".")[2]: key for key in reversed(KEYS)}
    close = get_close_matches(name, [*KEYS, *GROUPS, *tails], 1, 0.6)
    if not close:
        return ""
    group, _, leaf = (tails.get(close[0]) or close[0]).rpartition(".")
    return f' Did you mean "{leaf}"' + (f' inside "{group}"?' if group else "?")


def _entries(document: dict[str, Any]) -> list[tuple[list[str], Any]]:
    entries = []
    for name, value in document.items():
        if name in GROUPS and isinstance(value, dict):
            entries += [([name, leaf], inner) for leaf, inner in value.items()]
        elif name != "$schema":
            entries.append(([name], value))
    return entries


def _line(text: str, trail: list[str]) -> int:
    position = 0
    for name in trail:
        found = re.compile(rf'"{re.escape(name[:200])}"\s*:').search(text, position)
        position = found.start() + 1 if found else position
    return _line_at(text, position)


def _line_at(text: str, position: int) -> int:
    return len(re.findall(r"\r\n?|\n", text[:position])) + 1


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    position = error.pos
    if not error.doc.strip():
        advice = "the file is empty. Write {} or delete it."
    elif (before.endswith(",") and after[:1] in ("}", "]")) or "trailing comma" in error.msg:
        position = len(before)
        advice = "there is a trailing comma. Remove it."
    elif after.startswith(("//", "/*", "#")):
        advice = "JSON has no comments. Remove this one."
    elif after.startswith(("'", "\u201c", "\u201d", "\u2018")):
        advice = 'JSON needs straight double quotes (").'
    elif after.startswith("$"):
        advice = "write the number with no currency sign."
    elif after.startswith("\xa0"):
        advice = "there is a non-breaking space. Replace it with an ordinary one."
    else:
        advice = f"this is not valid JSON ({error.msg.lower()})."
    keys = re.findall(r'"([\w$.-]{1,60})"\s*:', before[-2000:])
    near = f" after {keys[-1]}" if keys else ""
    return f"line {_line_at(error.doc, position)}{near}: {advice}"
