"""Look inside JSON that another program wrote."""

from __future__ import annotations

from mcp_cost.hints import Any


def object_of(value: object, name: str) -> dict[str, Any]:
    """The object under `name`, or an empty one if anything else is there."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
