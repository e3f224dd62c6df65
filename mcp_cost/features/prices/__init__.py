"""The price table, the user's own rates, and what to say when spend cannot be priced or counted."""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"prices": "commands:prices"},
    listener="listener:LISTENER",
    offers={"explain": "listener:explain", "diagnose": "listener:diagnose"},
)
