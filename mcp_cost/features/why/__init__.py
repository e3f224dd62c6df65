"""`why`: what put the tokens in the context. All but `commands` is standard library only."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"why": "commands:why"},
    slash={"why": "slash:why"},
    offers={"causes": "slash:causes", "all_causes": "commands:all_causes"},
)
