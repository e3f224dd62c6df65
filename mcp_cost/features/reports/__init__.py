"""Where the money went, and what other limits would have done."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={
        "report": "commands:report",
        "watch": "watch.commands:watch",
        "replay": "replay.commands:replay",
        "suggest": "replay.commands:suggest",
    },
    tools="tools:register",
)
