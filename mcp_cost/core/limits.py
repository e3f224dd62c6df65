"""The limits, their presets and their calendar periods."""

from __future__ import annotations

from datetime import timedelta, tzinfo

from mcp_cost import clock
from mcp_cost.money import dollars, microcents, show_usd

RATE_WINDOW_MINUTES = 5
RATE_WINDOW_MS = RATE_WINDOW_MINUTES * clock.MINUTE_MS

# Key, and what to call it in a sentence.
LIMITS = {
    "step_usd": "step",
    "session_usd": "session",
    "rate_usd_per_min": "rate",
    "day_usd": "daily",
    "week_usd": "weekly",
    "month_usd": "monthly",
    "project_month_usd": "project's monthly",
    "subagent_usd": "subagent",
    "subagents_per_step": "subagents-per-step",
    "session_output_tokens": "output token",
}
COUNTED = ("subagents_per_step", "session_output_tokens")
PERIODS = {
    "day_usd": "day",
    "week_usd": "week",
    "month_usd": "month",
    "project_month_usd": "month",
}

PRESETS: dict[str, dict[str, float]] = {
    "standard": {
        "limits.step_usd": 25,
        "limits.session_usd": 100,
        "limits.rate_usd_per_min": 3,
        "limits.day_usd": 200,
        "limits.subagents_per_step": 20,
    },
    "strict": {
        "limits.step_usd": 2,
        "limits.session_usd": 10,
        "limits.rate_usd_per_min": 0.5,
        "limits.day_usd": 25,
        "limits.subagent_usd": 1,
        "limits.subagents_per_step": 8,
        "limits.session_output_tokens": 200_000,
        "ceilings.session_output_tokens": 350_000,
        "context.block": True,
    },
}


def to_units(key: str, value: float) -> int:
    """A configured value in the gate's integers. The rate becomes a sum over its window."""
    if key in COUNTED:
        return int(value)
    return microcents(value) * (RATE_WINDOW_MINUTES if key == "rate_usd_per_min" else 1)


def from_units(key: str, amount: int) -> float:
    if key in COUNTED:
        return amount
    return dollars(round(amount / RATE_WINDOW_MINUTES) if key == "rate_usd_per_min" else amount)


def show_units(key: str, amount: int) -> str:
    if key in COUNTED:
        return f"{amount:,}"
    if key == "rate_usd_per_min":
        return f"{show_usd(round(amount / RATE_WINDOW_MINUTES))}/min"
    return show_usd(amount)


def period_bounds(period: str, at_ms: int, tz: tzinfo | None) -> tuple[int, int]:
    """Start and end of the day, week (from Monday) or month that holds `at_ms`."""
    start = clock.local(at_ms, tz).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if period == "day":
        end = start + timedelta(days=1)
    elif period == "week":
        start -= timedelta(days=start.weekday())
        end = start + timedelta(days=7)
    else:
        start = start.replace(day=1)
        end = (start + timedelta(days=32)).replace(day=1)
    return clock.epoch_ms(start), clock.epoch_ms(end)
