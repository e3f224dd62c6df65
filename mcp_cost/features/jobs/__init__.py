"""Unattended work: run a command under one cap, and tell afterwards how it went."""

from mcp_cost.manifest import Feature

FEATURE = Feature(commands={"run": "run:run", "check": "check:check"})
