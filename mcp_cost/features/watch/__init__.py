"""`watch`: the running sessions, live."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"watch": "commands:watch"},
    listener="listener:LISTENER",
    offers={"needs_person": "live:needs_person"},
)
