"""Read shares and times as the usage screen shows them, and as people type them."""

from __future__ import annotations

import contextlib
import re
from datetime import date, datetime, time, timedelta, tzinfo

from mcp_cost import clock
from mcp_cost.errors import UserError

MOST_CHARACTERS = 100
_SLACK_MS = 10 * clock.MINUTE_MS  # The screen rounds, and typing takes a while.
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
_NUMBER = r"(\d{1,4}(?:[.,]\d{1,6})?|\.\d{1,6})"
_DURATION = r"in |\d+$|[\d.]+ ?(?:s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z])"
_CLOCK = r"(?<![\d-])(\d{1,2})(?:(?:[:.](\d\d)(?::\d\d)?)? ?([ap])\.? ?m\b\.?|:(\d\d)(?::\d\d)?)"


def parse_used(text: str) -> float:
    """`58`, `58%`, `58% used` or `42% left`, as the percentage used."""
    pattern = rf"{_NUMBER} ?(%|percent)? ?(used|left|remaining)?"
    found = re.fullmatch(pattern, _tidy(text), re.ASCII)
    value = float(found[1].replace(",", ".")) if found else -1
    if not found or not 0 <= value <= 100:
        raise UserError(f"{text[:40]!r} is not a percentage from 0 to 100. Write one such as 58%.")
    if 0 < value < 1 and not found[2]:
        raise UserError(f"{text!r} is ambiguous. Write {value * 100:g}% or {value:g}%.")
    return 100 - value if found[3] in ("left", "remaining") else value


def parse_boost(text: str) -> float:
    """`50`, `+50%` or `1.5x`, as the percentage added."""
    found = re.fullmatch(rf"\+? ?{_NUMBER} ?(%|x|×)?", _tidy(text), re.ASCII)
    value = float(found[1].replace(",", ".")) if found else -1
    if found and 0 < value < 10 and not found[2]:
        raise UserError(f"{text!r} is ambiguous. Write a share such as 50%, or a factor: 1.5x.")
    boost = 100 * (value - 1) if found and found[2] in ("x", "×") else value
    if not 0 <= boost <= 1000:
        raise UserError(f"{text[:40]!r} is not a boost. Write one such as 50% or 2x.")
    return boost


def parse_reset(text: str, now_ms: int, tz: tzinfo | None, within_ms: int) -> int:
    """`4m`, `Resets in 2 hr 5 min`, `Mon 9:59 AM` or `Dec 28 at 10am (Europe/Berlin)`."""
    bare, tz = _without_zone(text, tz)
    bare = re.sub(r"^resets?:? ", "", bare)
    if re.match(_DURATION, bare):
        return _only(
            text, [now_ms + clock.parse_duration(bare.removeprefix("in "))], now_ms, within_ms
        )
    if re.fullmatch(r"\d{4}-\d\d-\d\d[t ]\d\d:[\d:.]+(z|[+-]\d\d:\d\d)", bare):
        return _only(text, [clock.parse_iso(bare.upper()) or 0], now_ms, within_ms)
    bare = re.sub(r"(?<=\d)t(?=\d)", " ", bare).replace("noon", "12pm").replace("midnight", "12am")
    found = re.search(_CLOCK, bare, re.ASCII)
    days = _days(text, bare.replace(found[0], " ") if found else bare, now_ms, tz)
    if not found:
        raise UserError(f"{text!r} names no time of day. Write one such as 'Mon 9:59 AM'.")
    hour, minute, half = int(found[1]), int(found[2] or found[4] or 0), found[3]
    if minute > 59 or hour > (12 if half else 23):
        raise UserError(f"{text!r} is not a time of day.")
    if half:
        hours = [hour % 12 + 12 * (half == "p")]
    else:
        is_24_hour = hour > 12 or found[1].startswith("0") or re.match(r"\d{4}-", bare)
        hours = [hour] if is_24_hour else [hour % 12, hour % 12 + 12]
    options = []
    for each in hours:
        moments = [clock.epoch_ms(datetime.combine(day, time(each, minute), tz)) for day in days]
        options.append(min((at_ms for at_ms in moments if at_ms > now_ms), default=0))
    return _only(text, options, now_ms, within_ms)


def parse_last_day(text: str, now_ms: int, tz: tzinfo | None) -> int:
    """The end of `Aug 19` or `2026-08-19`. With no year it is the nearest, past or future."""
    bare, tz = _without_zone(text, tz)
    today = clock.local(now_ms, tz).date()
    days = _days(text, bare, now_ms, tz)
    if len(days) > 1 and days[1] - days[0] <= timedelta(days=7):
        raise UserError(f"{text!r} is ambiguous. Write a date such as 'Aug 19' or 2026-08-19.")
    day = min(days, key=lambda day: abs(day - today))
    return clock.epoch_ms(datetime.combine(day + timedelta(days=1), time(), tz))


def _only(text: str, options: list[int], now_ms: int, within_ms: int) -> int:
    """The one reading of a time that falls inside the window."""
    fitting = [at_ms for at_ms in options if now_ms < at_ms <= now_ms + within_ms + _SLACK_MS]
    if len(fitting) > 1:
        raise UserError(f"{text!r} is ambiguous. Add AM or PM.")
    if not fitting:
        span = clock.show_duration(within_ms)
        raise UserError(
            f"{text!r} is not within the next {span}, so this window cannot reset then."
        )
    return fitting[0]


def _days(text: str, bare: str, now_ms: int, tz: tzinfo | None) -> list[date]:
    """The days that the words could mean, in order."""
    today = clock.local(now_ms, tz).date()
    if re.search(r"\d[/.]\d", bare):
        raise UserError(f"{text!r} is ambiguous. Name the month, as in 'Dec 28 9:59 AM'.")
    words = re.findall(r"[^\s.]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", bare))
    words = [word for word in words if word not in ("at", "on", "the", "of", "through", "until")]
    weekday = _named(words[0], _WEEKDAYS) if words else None
    words = words if weekday is None else words[1:]
    nearby = {"yesterday": -1, "today": 0, "tomorrow": 1}
    if not words:
        days = [today + timedelta(days=ahead) for ahead in range(15)]
    elif len(words) == 1 and words[0] in nearby:
        days = [today + timedelta(days=nearby[words[0]])]
    else:
        days = _dates(words, today.year)
    if days := [day for day in days if weekday in (None, day.weekday())]:
        return days
    raise UserError(
        f"{text!r} is not a time. Write one such as 2h 5m, 'Mon 9:59 AM' or 'Dec 28 10am'."
    )


def _dates(words: list[str], this_year: int) -> list[date]:
    if found := re.fullmatch(r"(20\d\d)-(\d\d)-(\d\d)", " ".join(words)):
        year, month, day = found[1], int(found[2]), found[3]
    elif found := re.fullmatch(
        r"(?:([a-z]+) (\d\d?)|(\d\d?) ([a-z]+))(?: (20\d\d))?", " ".join(words)
    ):
        index = _named(found[1] or found[4], _MONTHS)
        year, month, day = found[5], 0 if index is None else index + 1, found[2] or found[3]
    else:
        return []
    dates = []
    for each in [int(year)] if year else range(this_year - 1, this_year + 2):
        with contextlib.suppress(ValueError):
            dates.append(date(each, month, int(day)))
    return dates


def _named(word: str, names: list[str]) -> int | None:
    return next(
        (n for n, name in enumerate(names) if len(word) > 2 and name.startswith(word)), None
    )


def _without_zone(text: str, tz: tzinfo | None) -> tuple[str, tzinfo | None]:
    """The screen ends a time with its zone: `(Europe/Berlin)`."""
    bare = _tidy(text)
    if found := re.search(r"\(\s*(\S+?)\s*\)\s*$|\s((?i:UTC)|[A-Z][a-z]+/\S+)\s*$", text):
        bare, tz = _tidy(text[: found.start()]), clock.zone(found[1] or found[2])
    return " ".join(bare.replace(",", " ").split()), tz


def _tidy(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"{text[:40]!r}... is longer than {MOST_CHARACTERS} characters.")
    return " ".join(text.lower().split())
