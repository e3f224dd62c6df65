"""`extend` and `stop`: answer or end a running session from another terminal."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"extend": "commands:extend", "stop": "commands:stop"}, listener="listener:LISTENER"
)
