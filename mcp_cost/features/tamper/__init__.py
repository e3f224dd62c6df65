"""Deny the tool calls and settings that plainly undo the guard."""

from mcp_cost.manifest import Feature

FEATURE = Feature(listener="listener:LISTENER", rank=3)
