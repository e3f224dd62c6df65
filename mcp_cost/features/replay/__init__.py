"""History run again through the gate: `replay` and `suggest`."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"replay": "commands:replay", "suggest": "commands:suggest"},
    offers={"next_step": "suggest:next_step"},
)
