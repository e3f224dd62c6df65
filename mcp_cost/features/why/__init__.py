"""`why`: what put the tokens in the context. All but `commands` is standard library only."""

from mcp_cost.manifest import Feature

FEATURE = Feature(commands={"why": "commands:why"})
