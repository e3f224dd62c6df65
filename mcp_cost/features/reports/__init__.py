"""`report`: where the money went."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"report": "commands:report"}, slash={"report": "slash:report"}, tools="tools:register"
)
