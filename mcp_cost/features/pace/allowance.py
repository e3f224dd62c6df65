"""A subscription's windows: when a reading holds, and what it teaches about the window's size."""

from __future__ import annotations

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import LENGTH_MS, SHORT, WEEKLY
from mcp_cost.hints import NamedTuple

CLAUDE_CODE_NAMES = {"five_hour": SHORT, "seven_day": WEEKLY}
BY_HAND = "calibrate"  # The source of a figure that was typed in.

LIVE_MS = 15 * MINUTE_MS  # For this long a measurement outranks everything.
AHEAD_MS = HOUR_MS  # A timestamp further ahead is a fault, not a skewed clock.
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
        longest_ms = self.at_ms + LENGTH_MS.get(self.window, HOUR_MS)
        ends_ms = min(self.resets_ms, longest_ms + AHEAD_MS) if self.resets_ms else longest_ms
        return self.at_ms - AHEAD_MS <= now_ms < ends_ms

    def is_live(self, now_ms: int) -> bool:
        return self.holds(now_ms) and now_ms - self.at_ms <= LIVE_MS

    def is_behind(self, other: Reading) -> bool:
        """Whether its own figures show it to be the older one. For readings with no date."""
        gap_ms = other.resets_ms - self.resets_ms if self.resets_ms and other.resets_ms else 0
        return gap_ms > 0 if abs(gap_ms) > LIVE_MS else self.used < other.used


class Calibration(NamedTuple):
    anchor: Reading  # The last figure, from which estimates count on.
    budget: int = 0  # Weighted tokens; 0 until one is learnt.
    budget_ms: int = 0
    peak: int = 0  # Use outside Claude Code makes a budget look small, never large.
    peak_ms: int = 0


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


def family(model: str) -> str:
    """`fable` for `Fable`, `Fable 5.2 only` or `claude-fable-5-2`; empty if there is no name."""
    words = "".join(c if "a" <= c <= "z" else " " for c in model[:100].lower()).split()
    return next((word for word in words if word not in ("claude", "current", "week")), "")
