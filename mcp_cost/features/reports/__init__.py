"""Where the money went."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"report": "commands:report"},
    slash={"report": "slash:report", "why": "slash:why"},
    tools="tools:register",
)
