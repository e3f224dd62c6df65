"""A subscription's allowance, and how to work with what is left of it."""

from mcp_cost.config.keys import HIGHER, Key, number
from mcp_cost.manifest import Feature

KEYS = [
    Key(
        "pace.reserve_percent",
        None,
        HIGHER,
        number(99),
        "Stop work when only this share of a subscription window is left.",
    ),
]
FEATURE = Feature(
    keys=KEYS,
    commands={"pace": "commands:pace", "calibrate": "commands:calibrate"},
    tools="tools:register",
    part="part:PART",
    rank=1,
)
