"""`budget`: limits for one client or project. The guard holds them as it does any other."""

from mcp_cost.manifest import Feature

FEATURE = Feature(commands={"budget": "commands:budget"})
