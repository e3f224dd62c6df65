"""When a limit's count starts afresh."""

from __future__ import annotations

from datetime import timedelta, tzinfo

from mcp_cost import clock

STEP, SESSION, WINDOW = "step", "session", "window"
DAY, WEEK, MONTH = CALENDAR = ("day", "week", "month")
WINDOW_MINUTES = 5
WINDOW_MS = WINDOW_MINUTES * clock.MINUTE_MS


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
