"""A subscription's windows: when a reading holds, and what it teaches about the window's size."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import LENGTH_MS, MODEL_WEEKLY, SHORT, SPEND_LIMIT, WEEKLY

REPORTED_AS = {"five_hour": SHORT, "seven_day": WEEKLY, "spend_limit": SPEND_LIMIT}
_FAMILIES = ("opus", "sonnet", "haiku", "fable", "mythos")
# The app that plans, /usage and the state file are about.
CLAUDE = "claude-code"
BY_HAND = "calibrate"  # The source of a figure that was typed in.

LIVE_MS = 15 * MINUTE_MS  # For this long a measurement outranks everything.
AHEAD_MS = HOUR_MS  # A timestamp further ahead is a fault, not a skewed clock.
STALE_MS = DAY_MS
WEEK_MS = LENGTH_MS[WEEKLY]
LONGEST_MS = {**LENGTH_MS, SPEND_LIMIT: 31 * DAY_MS}
# One account's live figures are never this many points apart.
_FAR = {SHORT: 30, WEEKLY: 5}
TRUSTED_MS = 14 * DAY_MS
REPLACE_BEYOND = 0.35
# Shares come in whole percents, so a smaller one says too little about the window's size.
LEAST_TO_LEARN_FROM = 5


class Reading(NamedTuple):
    window: str
    used: float  # Percent.
    resets_ms: int | None
    at_ms: int
    source: str
    model: str = ""  # The family that model_weekly counts, such as `fable`.

    def holds(self, now_ms: int) -> bool:
        """Until its reset, and never for longer than its window could last."""
        longest_ms = self.at_ms + LONGEST_MS.get(self.window, HOUR_MS)
        ends_ms = min(self.resets_ms, longest_ms + AHEAD_MS) if self.resets_ms else longest_ms
        return self.at_ms - AHEAD_MS <= now_ms < ends_ms

    def is_live(self, now_ms: int) -> bool:
        return self.holds(now_ms) and now_ms - self.at_ms <= LIVE_MS

    @property
    def is_absurd(self) -> bool:
        """Whether its window would not have begun yet."""
        return (self.resets_ms or 0) > self.at_ms + LONGEST_MS[self.window] + AHEAD_MS

    def is_far_below(self, other: Reading, now_ms: int) -> bool:
        """Whether the two are live, and too far apart to be one account's."""
        same_period = abs((self.resets_ms or 0) - (other.resets_ms or 0)) <= LIVE_MS
        live = self.is_live(now_ms) and other.is_live(now_ms)
        return live and same_period and other.used - self.used > _FAR.get(self.window, 100)

    def is_behind(self, other: Reading) -> bool:
        """Whether its own figures show it to be the older one. For readings with no date."""
        gap_ms = other.resets_ms - self.resets_ms if self.resets_ms and other.resets_ms else 0
        return gap_ms > 0 if abs(gap_ms) > LIVE_MS else self.used < other.used


class Calibration(NamedTuple):
    anchor: Reading  # The last figure, from which estimates count on.
    budget: int = 0  # Weighted tokens; 0 until one is learnt.
    budget_ms: int = 0
    peak: int = 0  # Use elsewhere makes a budget look small, never large.
    peak_ms: int = 0


class Rise(NamedTuple):
    """How far the week went up between two readings that are hours apart."""

    since_ms: int
    until_ms: int
    percent: float


class Promotion(NamedTuple):
    boost_percent: float
    ends_ms: int
    noted_ms: int  # When we heard of it. Nothing says when it began.

    @property
    def factor(self) -> float:
        return 1 + self.boost_percent / 100

    def ended_between(self, since_ms: int, now_ms: int) -> bool:
        return since_ms < self.ends_ms <= now_ms


def share(value: Any, window: str) -> float | None:
    """A percentage from JSON. A spent window reads a little over 100, a spend limit far over."""
    most = 1e6 if window == SPEND_LIMIT else 120
    return min(100.0, value) if type(value) in (int, float) and 0 <= value <= most else None


def moment(value: Any) -> int | None:
    """A time from JSON: ISO 8601, or seconds or milliseconds since the epoch."""
    if type(value) in (int, float) and 1e8 < value < 1e14:
        return round(float(value) * (1 if value > 1e11 else 1000))
    return clock.parse_iso(value)


def rise_between(before: Reading, after: Reading) -> Rise | None:
    if not (before.resets_ms and after.resets_ms):
        return None
    since_ms, base = before.at_ms, before.used
    if before.resets_ms <= after.at_ms:
        since_ms, base = after.resets_ms - WEEK_MS, 0
    # Whole percents can differ by one with next to nothing used.
    telling = after.at_ms - since_ms > 2 * HOUR_MS and after.used - base > 1
    return Rise(since_ms, after.at_ms, after.used - base) if telling else None


def learn(before: Calibration | None, reading: Reading, tokens: int, *, void: bool) -> Calibration:
    """`tokens` is the ledger's use in the window. A `void` budget is never blended."""
    if before is None or before.anchor.model != reading.model:
        before = Calibration(reading)
    if reading.used < LEAST_TO_LEARN_FROM or not tokens:
        return before._replace(anchor=reading)
    implied = round(100 * tokens / reading.used)
    agrees = not void and abs(implied - before.budget) <= REPLACE_BEYOND * before.budget
    budget = (implied + before.budget) // 2 if agrees else implied
    if budget >= before.peak or reading.at_ms - before.peak_ms > TRUSTED_MS:
        return Calibration(reading, budget, reading.at_ms, budget, reading.at_ms)
    return Calibration(reading, budget, reading.at_ms, before.peak, before.peak_ms)


def window_named(kind: str) -> tuple[str, str]:
    """The window that is reported so, or none; and its model, as in `seven_day_opus`."""
    model = kind.removeprefix("seven_day_")
    if model != kind and model in _FAMILIES:
        return MODEL_WEEKLY, model
    return REPORTED_AS.get(kind, ""), ""


def one_each(found: Iterable[Reading], model: str) -> list[Reading]:
    """Of several models' own windows, that of the model in use, or else the fullest."""
    ranked = sorted(found, key=lambda reading: (reading.model in model.lower(), reading.used))
    return list({reading.window: reading for reading in ranked}.values())


def family(model: str) -> str:
    """`fable` for `Fable`, `Fable 5.2 only` or `claude-fable-5-2`; empty if there is no name."""
    words = "".join(c if "a" <= c <= "z" else " " for c in model[:100].lower()).split()
    return next((word for word in words if word not in ("claude", "current", "week")), "")
