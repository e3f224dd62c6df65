"""Bring settings over from the tools that this one replaces."""

from mcp_cost.manifest import Feature

FEATURE = Feature(commands={"import": "commands:import_settings"})
