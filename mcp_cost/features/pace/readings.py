"""Take in a figure for a window: keep it, and calibrate by it."""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.core.windows import LENGTH_MS, MODEL_WEEKLY, SPEND_LIMIT, WEEKLY
from mcp_cost.features.pace import promotions, queries
from mcp_cost.features.pace.allowance import (
    AHEAD_MS,
    BY_HAND,
    LEAST_TO_LEARN_FROM,
    Calibration,
    Reading,
    learn,
    rise_between,
)
from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta


def floors_name(account: int) -> str:
    return f"pace_floors:{account}" if account else "pace_floors"


def share(value: Any, window: str) -> float | None:
    """A percentage from JSON. A spent window reads a little over 100, a spend limit far over."""
    most = 1e6 if window == SPEND_LIMIT else 120
    return min(100.0, value) if type(value) in (int, float) and 0 <= value <= most else None


def moment(value: Any) -> int | None:
    """A time from JSON: ISO 8601, or seconds or milliseconds since the epoch."""
    if type(value) in (int, float) and 1e8 < value < 1e14:
        return round(float(value) * (1 if value > 1e11 else 1000))
    return clock.parse_iso(value)


def record(db: Db, account: int, reading: Reading, now_ms: int, *, dated: bool = True) -> None:
    """Keep a measurement, unless it is void or a newer one is kept already."""
    if not reading.holds(now_ms) or queries.readings(db, account).get(reading.window) == reading:
        return  # An idle status line repeats itself, and need not take the lock for that.
    with Transaction(db):
        kept = queries.readings(db, account).get(reading.window)
        if kept and kept.holds(now_ms):
            is_news = reading[:3] != kept[:3] and not reading.is_behind(kept)
            if not (reading.at_ms >= kept.at_ms if dated else is_news):
                return
        queries.put_reading(db, account, reading)
        calibrate(db, account, reading, now_ms)


def calibrate(db: Db, account: int, reading: Reading, now_ms: int) -> Calibration | None:
    """The calibration once it has learnt from the reading; None if that had nothing to teach."""
    if reading.resets_ms is None or reading.window not in LENGTH_MS or reading.is_absurd:
        return None
    if reading.window == MODEL_WEEKLY and not reading.model:
        return None
    before = queries.calibrations(db, account).get(reading.window)
    if before and reading.source != BY_HAND and not _is_news(reading, before, now_ms):
        return None

    tokens = 0
    # Half a history would make the window look half its size.
    if reading.used >= LEAST_TO_LEARN_FROM and queries.is_scanned(db):
        start_ms = reading.resets_ms - LENGTH_MS[reading.window]
        end_ms = now_ms + AHEAD_MS if reading.at_ms >= now_ms else reading.at_ms + 1
        tokens = queries.weighted_tokens(db, account, start_ms, end_ms, reading.model)
    promotion = promotions.known(db).get(reading.window)
    void = bool(before and promotion and promotion.ended_between(before.budget_ms, reading.at_ms))
    after = learn(before, reading, tokens, void=void)
    with Transaction(db):
        queries.put_calibration(db, account, after)
        if before and reading.window == WEEKLY and (rise := rise_between(before.anchor, reading)):
            queries.put_rise(db, account, rise)
        floors = get_meta(db, floors_name(account), {})
        if floors.pop(reading.window, None):
            set_meta(db, floors_name(account), floors)
    return after


def _is_news(reading: Reading, before: Calibration, now_ms: int) -> bool:
    """A repeated figure is taken once a minute, which keeps the sums off most responses."""
    anchor = before.anchor
    if anchor.at_ms > now_ms + AHEAD_MS:
        return True  # The clock went back.
    if reading[:3] != anchor[:3]:
        return reading.at_ms >= anchor.at_ms
    return reading.at_ms - anchor.at_ms > (clock.MINUTE_MS if before.budget else 0)
