"""Change the user's config file without losing anything else in it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from mcp_cost.config import document
from mcp_cost.config.keys import OFF, REMOVE, TEXT, Key, check
from mcp_cost.config.known import KEYS
from mcp_cost.core.limits import LIMITS
from mcp_cost.errors import UserError
from mcp_cost.files import write_whole


def key_named(name: str) -> Key:
    """A limit's own name is enough: `session_usd`."""
    name = name.strip().lower().replace("-", "_")
    key = KEYS.get(f"limits.{name}") or KEYS.get(name)
    if name.startswith("budget"):
        raise UserError("Named budgets are set in a terminal, with `mcp-cost budget set`.")
    if key is None:
        raise UserError(f"There is no limit or setting {name[:60]!r}.{_nearest(name[:60])}")
    return key


def _nearest(name: str) -> str:
    """A limit that shares a word with it, as `daily` or `per_day` does; else one spelt alike."""
    from difflib import get_close_matches  # Only a mistake needs it.

    words = set(re.split(r"[\W_]+", name)) - {"usd", "per", "limit", "limits"}
    shared = {
        key: len(words & {*key.split("_"), *row.title.split()}) for key, row in LIMITS.items()
    }
    spellings = [key.removeprefix("limits.") for key in KEYS]
    alike = get_close_matches(name, spellings, 1, 0.8)
    by_word = [key for key in shared if shared[key] == max(shared.values()) > 0]
    near = alike or sorted(by_word, key=len)[:1] or get_close_matches(name, spellings, 1, 0.6)
    return (
        "".join(f' Did you mean "{key}"?' for key in near) + " `mcp-cost limit` lists the limits."
    )


def parse_setting(name: str, text: str) -> tuple[str, Any]:
    """A typed key and value."""
    key = key_named(name)
    is_off = key.schema.get("type") == TEXT["type"] and text.strip().lower() in OFF
    try:
        return key.name, check(key, None if is_off else text.strip())
    except UserError as error:
        raise UserError(f"{key.name}: {error}") from None


def save(path: str, changes: Mapping[str, Any]) -> None:
    """Apply changes by dotted key. A file with any other problem is left as it is."""
    loaded, _ = document.load_json(path) or ({}, "")
    for name, value in changes.items():
        group, _, leaf = name.rpartition(".")
        holder = loaded.setdefault(group, {}) if group else loaded
        if not isinstance(holder, dict):
            raise UserError(f'{path}: "{group}" must be an object, {{...}}. Nothing was changed.')
        if value is REMOVE:
            holder.pop(leaf, None)
        else:
            holder[leaf] = check(KEYS[name], value)
    text = json.dumps(loaded, indent=2) + "\n"
    if problems := document.validate(path, loaded, text)[1]:
        first = (document.read(path)[1] or problems)[0]
        raise UserError(f"{first} Nothing was changed; mend that first.")
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
