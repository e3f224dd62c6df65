"""Where the money went and why, and what other limits would have done."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={
        "report": "commands:report",
        "why": "why.commands:why",
        "watch": "watch.commands:watch",
        "replay": "replay.commands:replay",
        "suggest": "replay.commands:suggest",
    },
    slash={"report": "slash:report", "why": "slash:why"},
    tools="tools:register",
)
