"""Six subagents, and routing work to the cheapest that can do it."""

from mcp_cost.config.keys import ORDERED, Key, one_of
from mcp_cost.manifest import Feature

KEYS = [
    Key(
        "routing.enforce",
        False,
        ORDERED,
        one_of(True, False),
        "Cap the model tier of new subagents by pace mode.",
    ),
]
FEATURE = Feature(
    keys=KEYS,
    tools="tools:register",
    listener="listener:LISTENER",
    in_use=lambda settings, env: settings["routing.enforce"],
)
