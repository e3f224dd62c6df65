"""When a limit's count starts afresh."""

from __future__ import annotations

from datetime import datetime, timedelta, tzinfo

from mcp_cost import clock

STEP, SESSION, WINDOW = "step", "session", "window"
DAY, WEEK, MONTH = CALENDAR = ("day", "week", "month")
WINDOW_MINUTES = 5
WINDOW_MS = WINDOW_MINUTES * clock.MINUTE_MS


def period_bounds(
    period: str, at_ms: int, tz: tzinfo | None, month_starts_on: int = 1
) -> tuple[int, int]:
    """Start and end of the day, week (from Monday) or month that holds `at_ms`."""
    start = clock.local(at_ms, tz).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if period == "day":
        end = start + timedelta(days=1)
    elif period == "week":
        start -= timedelta(days=start.weekday())
        end = start + timedelta(days=7)
    else:
        back = start < month_start(start, month_starts_on)
        start = month_start(start, month_starts_on, -back)
        end = month_start(start, month_starts_on, 1)
    return clock.epoch_ms(start), clock.epoch_ms(end)


def month_start(within: datetime, day: int, months_on: int = 0) -> datetime:
    """That day of a calendar month, or its last if the month is too short."""
    year, month = divmod(within.year * 12 + within.month - 1 + months_on, 12)
    first = within.replace(year=year, month=month + 1, day=1)
    last = (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
    return first.replace(day=min(day, last.day))
