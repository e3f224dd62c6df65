"""Look inside JSON that another program wrote."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from mcp_cost.text import storable

_decode = json.JSONDecoder(strict=False).decode


def object_in(data: bytes, opening: bytes = b"") -> dict[str, Any]:
    """The object that the bytes hold, or an empty one. On a line that a crash tore, a whole one
    may follow the torn one, and begins with `opening`."""
    try:
        found = _decode(data.decode("utf-8", "replace").strip("\0\ufeff"))
    except (ValueError, RecursionError):
        start = data.rfind(opening) if opening else 0
        return object_in(data[start:]) if start > 0 else {}
    return found if isinstance(found, dict) else {}


def object_of(value: object, name: str) -> dict[str, Any]:
    """The object under `name`, or an empty one if anything else is there."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def objects_of(value: object, name: str) -> list[dict[str, Any]]:
    """The objects in the list under `name`."""
    found = value.get(name) if isinstance(value, dict) else None
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def text_of(given: Mapping[str, Any], field: str, most: int = 4096) -> str:
    """A field as bounded text that SQLite can store, whatever the JSON held."""
    value = given.get(field)
    if not isinstance(value, str):
        return ""
    return storable(value[:most].replace("\0", ""))
