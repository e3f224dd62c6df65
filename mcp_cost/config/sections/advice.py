"""Keys for routing advice and plugin search."""

from __future__ import annotations

from mcp_cost.config.keys import Key

KEYS: list[Key] = []
