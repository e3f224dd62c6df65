"""Deny the tool calls and settings that plainly undo the guard."""

from mcp_cost.manifest import Feature

FEATURE = Feature(part="part:PART", rank=3)
