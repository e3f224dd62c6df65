"""From typed dates and a project's name to the charges they mean."""

from __future__ import annotations

import os
import re
from datetime import date, datetime, time, timedelta, tzinfo

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.features.reports import queries
from mcp_cost.features.reports.queries import Scope
from mcp_cost.store.db import Db
from mcp_cost.text import storable


def between(since: str | None, until: str | None, now_ms: int, tz: tzinfo | None) -> Scope:
    """Both dates are included."""
    today = clock.local(now_ms, tz).date()
    since_ms = 0 if since is None else _midnight(parse_days(since, today)[0], tz)
    until_ms = clock.FOREVER_MS if until is None else _midnight(parse_days(until, today)[1], tz)
    if since is not None and until is not None and since_ms >= until_ms:
        raise UserError(f"The start, {since.strip()}, is after the end, {until.strip()}.")
    return Scope(since_ms, until_ms)


def parse_days(text: str, today: date) -> tuple[date, date]:
    """The first day that the text names, and the day after its last."""
    bare, day = text.strip().lower(), timedelta(days=1)
    try:
        if bare in ("today", "yesterday"):
            first = today - day * (bare == "yesterday")
        elif match := re.fullmatch(r"([1-9]\d{0,3}) ?d(?:ays?)?", bare):
            first = today - day * (int(match[1]) - 1)
        elif match := re.fullmatch(r"(\d{4})[-/](\d\d?)", bare):
            first = _checked(int(match[1]), int(match[2]), 1)
            return first, (first + 32 * day).replace(day=1)
        elif match := (
            re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", bare)
            or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", bare)
        ):
            first = _checked(*map(int, match.groups()))
        elif re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}", bare):
            raise UserError(f"{bare!r} is ambiguous. Put the year first, as in {today}.")
        else:
            raise UserError(
                f"{text[:40]!r} is not a date. Write {today}, {today:%Y-%m}, today or 7d."
            )
    except ValueError as error:
        raise UserError(f"{bare!r} is not a date: {error}.") from None
    return first, first + day


def _checked(year: int, month: int, day: int) -> date:
    if not 1970 <= year <= 9000:
        raise ValueError("the year must come first, and be 1970 or later")
    return date(year, month, day)


def _midnight(day: date, tz: tzinfo | None) -> int:
    return clock.epoch_ms(datetime.combine(day, time(), tz))


def projects(db: Db, given: str, cwd: str) -> tuple[str, ...]:
    """The folder at a path, or every folder with a bare name; and those inside them."""
    known, given = sorted(set(queries.projects(db).values())), storable(given)
    if given in known and not os.path.isabs(given):
        return (given,)  # Recorded on another system.
    ending = f"/{given.rstrip('/')}".casefold()
    named = [path for path in known if path.casefold().endswith(ending)]
    typed = os.path.normpath(os.path.join(cwd, os.path.expanduser(given)))
    inside = tuple(f"{path.rstrip('/')}/" for path in named or (typed, os.path.realpath(typed)))
    return tuple(path for path in known if f"{path}/".startswith(inside))
