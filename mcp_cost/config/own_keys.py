"""Keys for the guard itself: mode, limits, prices, notices and loops."""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.config.keys import (
    FREE,
    LOCKED,
    LOWER,
    ORDERED,
    TEXT,
    Key,
    check_number,
    number,
    one_of,
    whole,
)
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.usage import RATE_NAMES
from mcp_cost.errors import UserError

_RATE = number(100_000, null=False)
_PRICES = {
    "type": ["object"],
    "additionalProperties": {
        "type": "object",
        "properties": dict.fromkeys(RATE_NAMES, _RATE),
        "required": ["input", "output"],
        "additionalProperties": False,
    },
}


def _check_prices(prices: dict[str, Any]) -> None:
    for model, rates in prices.items():
        if not isinstance(rates, dict) or not {"input", "output"} <= {*rates} <= {*RATE_NAMES}:
            raise UserError(
                f'{model[:60]!r} needs "input" and "output" in USD per million tokens, and may '
                f"have {', '.join(RATE_NAMES[2:])}."
            )
        for rate in rates.values():
            check_number(_RATE, rate)


def _check_time(text: str) -> None:
    if clock.parse_iso(text) is None:
        raise UserError("this is not a time. Remove the key, or run `mcp-cost pause` to set it.")


KEYS = [
    Key(
        "mode",
        "enforce",
        ORDERED,
        one_of("enforce", "observe", "off"),
        "Stop at a limit, only say so, or do nothing.",
    ),
    Key(
        "preset",
        "standard",
        FREE,
        one_of("standard", "strict"),
        "The limits that apply where none is given.",
    ),
    Key(
        "on_error",
        "ask",
        ORDERED,
        one_of("block", "ask", "allow"),
        "When the guard itself fails: stop, ask if a person is there, or go on unchecked.",
    ),
    Key(
        "on_limit",
        "ask",
        ORDERED,
        one_of("stop", "ask"),
        "Whether a limit asks the person who is there, or stops at once.",
    ),
    Key(
        "on_rate_limit",
        "wait",
        ORDERED,
        one_of("stop", "wait"),
        "Whether the rate limit slows work down, or stops it.",
    ),
    Key(
        "worst_case",
        True,
        ORDERED,
        one_of(True, False),
        "Hold for a cold cache, and for the whole of an answer that cannot be shortened.",
    ),
    Key(
        "trust_piped_commands",
        False,
        ORDERED,
        one_of(False, True),
        "Let a slash command from an SDK program or a pipe loosen limits.",
    ),
    Key(
        "timezone",
        None,
        LOCKED,
        TEXT,
        "The IANA zone in which days are cut, if not this machine's.",
        clock.zone,
    ),
    Key(
        "month_starts_on",
        1,
        LOCKED,
        whole(31, least=1, null=False),
        "The day on which monthly limits and reports turn over; a short month's last day will do.",
    ),
    Key(
        "paused_until",
        None,
        LOCKED,
        TEXT,
        "The time until which limits are not enforced; set by `mcp-cost pause`.",
        _check_time,
    ),
    Key(
        "prices",
        {},
        LOCKED,
        _PRICES,
        "Your own rates by model, in USD per million tokens.",
        _check_prices,
    ),
    *(
        Key(f"{group}.{name}", None, LOWER, whole() if row.is_whole else number(), about)
        for name, row in LIMITS.items()
        for group, about in (
            ("limits", row.about),
            ("ceilings", f"How far a project file or the model may raise {name}."),
        )
    ),
    Key(
        "notices.prioritise_percent",
        60,
        FREE,
        number(100),
        "Tell the model to prioritise at this share of a limit.",
    ),
    Key(
        "notices.checkpoint_percent",
        90,
        FREE,
        number(100),
        "Tell the model to finish and checkpoint at this share of a limit.",
    ),
    Key(
        "notices.session_usd",
        None,
        FREE,
        number(),
        "Say so once when the session has spent this many dollars.",
    ),
    Key(
        "notices.burn_rate_percent",
        80,
        FREE,
        number(100),
        "Call it a fast burn at this share of the rate limit.",
    ),
    Key(
        "notices.burn_output_tokens",
        None,
        FREE,
        whole(least=1),
        "Call it a fast burn at this many output tokens in burn_minutes.",
    ),
    Key(
        "notices.burn_minutes",
        5,
        FREE,
        number(1440, least=0.1, null=False),
        "The window for burn_output_tokens.",
    ),
    Key(
        "notices.repeat_minutes",
        10,
        FREE,
        number(1440, null=False),
        "The least time between two fast-burn notices.",
    ),
    Key(
        "notices.cold_cache_usd",
        0.5,
        FREE,
        number(),
        "Ask before a prompt whose cache rewrite costs this many dollars.",
    ),
    Key(
        "loops.warn_after",
        5,
        FREE,
        whole(least=2),
        "Warn the model after this many identical tool rounds.",
    ),
    Key(
        "loops.stop_after",
        10,
        LOWER,
        whole(least=2),
        "Stop the step after this many identical tool rounds.",
    ),
    Key(
        "loops.stop_usd",
        2,
        LOWER,
        number(),
        "What waiting for an unchanged answer may cost before it counts as a loop.",
    ),
]
