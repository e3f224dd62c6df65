"""Look inside JSON that another program wrote."""

from __future__ import annotations

from mcp_cost.hints import Any


def object_of(value: object, name: str) -> dict[str, Any]:
    """The object under `name`, or an empty one if anything else is there."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_of(given: dict[str, Any], field: str, most: int = 4096) -> str:
    """A field as bounded text that SQLite can store, whatever the JSON held."""
    value = given.get(field)
    if not isinstance(value, str):
        return ""
    return value[:most].replace("\0", "").encode("utf-8", "replace").decode()
