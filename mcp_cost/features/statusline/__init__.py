"""The line under the prompt."""

from mcp_cost.config.keys import FREE, Key, one_of
from mcp_cost.manifest import Feature

KEYS = [
    Key(
        "status_line.compact",
        True,
        FREE,
        one_of(True, False),
        "Show the relay's compact line under the prompt.",
    ),
]
FEATURE = Feature(
    keys=KEYS, commands={"statusline": "commands:statusline"}, listener="listener:LISTENER"
)
