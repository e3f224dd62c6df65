"""Keys for a team's shared budget."""

from __future__ import annotations

from mcp_cost.config.keys import Key

KEYS: list[Key] = []
