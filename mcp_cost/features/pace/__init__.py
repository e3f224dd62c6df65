"""Whether the allowance and the dollar limits will last, and how to work with what is left."""

from mcp_cost.config.keys import HIGHER, PERSONAL, Key, number, one_of, one_or_each
from mcp_cost.manifest import Feature

RESERVE, WAIT = "pace.reserve_percent", "pace.wait_for_reset"
_WINDOWS = ("short_window", "five_hour", "weekly", "seven_day", "model_weekly", "spend_limit")
KEYS = [
    Key(
        RESERVE,
        None,
        HIGHER,
        one_or_each(number(99), _WINDOWS),
        "Stop work when only this share of an allowance is left: one value, or one by window.",
    ),
    Key(
        WAIT,
        False,
        PERSONAL,
        one_of(False, True),
        "At the reserve, wait for the window to reset and then go on.",
    ),
]
FEATURE = Feature(
    keys=KEYS,
    commands={"pace": "commands:pace", "calibrate": "commands:calibrate"},
    slash={"pace": "words:slash"},
    tools="tools:register",
    listener="listener:LISTENER",
    offers={
        "windows": "survey:windows",
        "status": "words:status",
        "explain": "step_share:why_dollars_apply",
        "week_worth": "sizes:week_worth",
        "take_shares": "readings:take_shares",
        "extend": "reserve:extend",
    },
    rank=1,
)
