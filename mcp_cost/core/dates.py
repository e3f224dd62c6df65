"""From typed dates to the stretch of time they mean."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from mcp_cost import clock
from mcp_cost.core.periods import period_bounds
from mcp_cost.errors import UserError

_LAST_DAYS = r"(?:last[- ])?([1-9]\d{0,3})[- ]?d(?:ays?)?"
_CALENDAR = r"(this|last)?[-_ ]?(week|month)"
_UTC = timezone.utc
PERIODS = "today, yesterday, week, last-week, month, last-month, 7d, 2026-09-01 or 2026-09"


def between(
    since: str | None, until: str | None, now_ms: int, tz: tzinfo | None, month_starts_on: int = 1
) -> tuple[int, int]:
    """From the start of one date to the end of the other."""
    today = clock.local(now_ms, tz).date()
    since_ms, until_ms = 0, clock.FOREVER_MS
    if since is not None:
        since_ms = _midnight(parse_days(since, today, month_starts_on)[0], tz)
    if until is not None:
        until_ms = _midnight(parse_days(until, today, month_starts_on)[1], tz)
    if since is not None and until is not None and since_ms >= until_ms:
        raise UserError(f"The start, {since.strip()}, is after the end, {until.strip()}.")
    return since_ms, until_ms


def ends_of(period: str) -> tuple[str, str]:
    """A period, as `between` takes them."""
    return period, "today" if re.fullmatch(_LAST_DAYS, period.strip().lower()) else period


def parse_days(text: str, today: date, month_starts_on: int = 1) -> tuple[date, date]:
    """The first day that the text names, and the day after its last."""
    bare, day = text.strip().lower(), timedelta(days=1)
    try:
        if bare in ("today", "yesterday"):
            first = today - day * (bare == "yesterday")
        elif match := re.fullmatch(_CALENDAR, bare):
            first, after = _period(match[2], today, month_starts_on)
            last = match[1] == "last"
            return _period(match[2], first - day, month_starts_on) if last else (first, after)
        elif match := re.fullmatch(_LAST_DAYS, bare):
            first = today - day * (int(match[1]) - 1)
        elif match := re.fullmatch(r"(\d{4})[-/](\d\d?)", bare):
            return _month(_checked(int(match[1]), int(match[2]), 1), month_starts_on)
        elif match := (
            re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", bare)
            or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", bare)
        ):
            first = _checked(*map(int, match.groups()))
        elif re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}", bare):
            raise UserError(f"{bare!r} is ambiguous. Put the year first, as in {today}.")
        else:
            raise UserError(f"{text[:40]!r} is not a date or a period. Write {PERIODS}.")
    except ValueError as error:
        raise UserError(f"{bare!r} is not a date: {error}.") from None
    return first, first + day


def _month(first: date, starts_on: int) -> tuple[date, date]:
    """The month that starts in this calendar month. Its last day is always part of that."""
    last = (first + timedelta(days=32)).replace(day=1) - timedelta(days=1)
    return _period("month", last, starts_on)


def _period(period: str, within: date, month_starts_on: int) -> tuple[date, date]:
    start_ms, end_ms = period_bounds(period, _midnight(within, _UTC), _UTC, month_starts_on)
    return clock.local(start_ms, _UTC).date(), clock.local(end_ms, _UTC).date()


def _checked(year: int, month: int, day: int) -> date:
    if not 1970 <= year <= 9000:
        raise ValueError("the year must come first, and be 1970 or later")
    return date(year, month, day)


def _midnight(day: date, tz: tzinfo | None) -> int:
    return clock.epoch_ms(datetime.combine(day, time(), tz))
