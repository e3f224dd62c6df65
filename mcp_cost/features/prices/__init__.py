"""Show the price table, and refresh it."""

from mcp_cost.manifest import Feature

FEATURE = Feature(commands={"prices": "commands:prices"})
