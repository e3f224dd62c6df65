"""Every config key, by name."""

from __future__ import annotations

from mcp_cost.config.sections import advice, core, pace, team

KEYS = {key.name: key for section in (core, pace, advice, team) for key in section.KEYS}
