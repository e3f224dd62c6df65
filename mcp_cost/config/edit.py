"""Change the user's config file without losing anything else in it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from mcp_cost.config import document
from mcp_cost.config.keys import OFF, REMOVE, TEXT, check
from mcp_cost.config.known import KEYS
from mcp_cost.errors import UserError
from mcp_cost.files import write_whole


def parse_setting(name: str, text: str) -> tuple[str, Any]:
    """A typed key and value. A limit's own name is enough: `session_usd`."""
    name = name.strip().lower().replace("-", "_")
    key = KEYS.get(f"limits.{name}") or KEYS.get(name)
    if key is None:
        raise UserError(f"There is no limit or setting {name[:60]!r}.{document.suggest(name)}")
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
