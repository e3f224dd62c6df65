"""Times are integer milliseconds since the epoch, in UTC. Only entry points read the clock."""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta, timezone, tzinfo

from mcp_cost.errors import UserError

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
FOREVER_MS = 2**62

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(milliseconds=1)
_UNITS_MS = {"s": SECOND_MS, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS}
_SPAN = (
    r"(\d{1,6}(?:\.\d{1,6})?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)"
)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def zone(name: str | None) -> tzinfo | None:
    """The named IANA zone. None stands for the machine's own, as it does in `datetime`."""
    if not name:
        return None
    if name.upper() == "UTC":
        return timezone.utc
    from zoneinfo import ZoneInfo  # Slow to import, and most hooks never need it.

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UserError(
            f"{name[:60]!r} is not a time zone. Use a name such as Europe/Berlin or UTC."
        ) from None


def local(at_ms: int, tz: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(at_ms / 1000, tz)


def epoch_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def iso(at_ms: int) -> str:
    return local(at_ms, timezone.utc).isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_iso(text: object) -> int | None:
    """An ISO 8601 time (UTC unless it has an offset), or None for anything else."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))  # 3.9 cannot read the Z.
    except ValueError:
        return None
    if not 1971 <= moment.year <= 9000:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (aware - _EPOCH) // _MILLISECOND


def parse_duration(text: str) -> int:
    """Read `30m`, `2h`, `1h30m` or `1 hr 5 min` as milliseconds."""
    bare = " ".join(text.lower().replace(",", " ").replace(" and ", " ").split())
    if re.fullmatch(r"\d{1,6}", bare):
        raise UserError(f"{bare!r} has no unit. Write {bare}m for minutes or {bare}h for hours.")
    if len(bare) > 60 or not re.fullmatch(f"(?:{_SPAN} ?)+", bare):
        raise UserError(f"{text[:40]!r} is not a duration. Write one such as 30m, 2h or 1h30m.")
    return round(sum(float(n) * _UNITS_MS[unit[0]] for n, unit in re.findall(_SPAN, bare)))


def show_duration(span_ms: int) -> str:
    minutes = max(0, -(-span_ms // MINUTE_MS))
    days, hours, minutes = minutes // 1440, minutes // 60 % 24, minutes % 60
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "m")]
    return " ".join(f"{n}{unit}" for n, unit in parts if n) or "0m"


def show_roughly(at_ms: int, tz: tzinfo | None) -> str:
    """`12:30`. Rounded up to ten minutes, so that a forecast is never in the past."""
    return f"{local(at_ms + -at_ms % (10 * MINUTE_MS), tz):%H:%M}"


def show_moment(at_ms: int, now: int, tz: tzinfo | None) -> str:
    """`00:00 (in 4h 10m)`, with the date when it is over a day away."""
    layout = "%H:%M" if at_ms - now <= DAY_MS else "%a %d %b %H:%M"
    return f"{local(at_ms, tz).strftime(layout)} (in {show_duration(at_ms - now)})"
