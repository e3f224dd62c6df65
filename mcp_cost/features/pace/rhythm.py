"""When in the week a person works, and from that, whether a window will last.

Time is counted here in weeks of work, so that a night or a day off is next to none.
benchmarks/weeks.py shows what the constants do.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.features.pace.allowance import WEEK_MS, Calibration, Rise

WEEKS_SEEN = 4
_HOURS = 168
_WEEKEND = (2, 3)  # In days since the epoch, which was a Thursday.
_ANY_HOUR = 0.03  # This share of the work may come at any hour, whatever history shows.
# Beside the week so far, the person's usual week counts as this many weeks of evidence.
_USUAL_WEIGHT = 0.3
_MODEST_PERCENT, _MODEST_WEIGHT = 60, 0.15  # These stand in for it where there is no history.
_SPENT = 85  # A usual week above this percentage is often cut short.
_NEAR = 0.3  # Of the period: in a week, about two working days.
_EVEN = tuple(hour / _HOURS for hour in range(_HOURS + 1))


class Rhythm(NamedTuple):
    """`done[n]` is the share of a week's work that is done before its nth hour, in UTC."""

    done: Sequence[float] = _EVEN
    usual: float = 0  # The percentage that a week takes; 0 if it is not known.
    weeks: float = 1  # The length of the period that the percentages are of.

    def work_between(self, start_ms: int, end_ms: int) -> float:
        return self._work_before(end_ms) - self._work_before(start_ms)

    def rate(self, used: float, resets_ms: int, now_ms: int) -> float:
        """The percentage that a week of work is now expected to take."""
        worked = max(0, self.work_between(resets_ms - round(self.weeks * WEEK_MS), now_ms))
        weight = self.weeks * (_USUAL_WEIGHT if self.usual else _MODEST_WEIGHT)
        return (used + weight * (self.usual or _MODEST_PERCENT / self.weeks)) / (worked + weight)

    def runs_out_ms(self, used: float, resets_ms: int, now_ms: int, reserve: float = 0) -> int:
        lasts = (100 - reserve - used) / self.rate(used, resets_ms, now_ms)
        weeks, share = divmod(self._work_before(now_ms) + lasts, 1)
        hour = bisect_right(self.done, share, 0, _HOURS) - 1
        before, after = self.done[hour], self.done[hour + 1]
        return round((weeks * _HOURS + hour + (share - before) / (after - before)) * HOUR_MS)

    def is_too_fast(self, out_ms: int, resets_ms: int, now_ms: int) -> bool:
        """An end that is not near must be that much earlier: there is time yet to be surer."""
        margin = max(0, self.work_between(now_ms, out_ms) - _NEAR * self.weeks)
        return self.work_between(out_ms, resets_ms) > margin

    def _work_before(self, at_ms: int) -> float:
        hours, rest_ms = divmod(at_ms, HOUR_MS)
        weeks, hour = divmod(hours, _HOURS)
        before, after = self.done[hour], self.done[hour + 1]
        return weeks + before + (after - before) * rest_ms / HOUR_MS


def learn(
    tokens: Mapping[int, float],
    rises: Sequence[Rise],
    calibration: Calibration | None,
    now_ms: int,
    offset_ms: int,
) -> Rhythm:
    """`tokens` is this machine's use by hours since the epoch; `offset_ms` its lead on UTC."""
    # Use elsewhere makes the budget look small, so then the largest one seen is the truer.
    size = (calibration.peak if rises else calibration.budget) if calibration else 0
    use = _in_percent(tokens, size, rises) if size else tokens
    shift = round(offset_ms / HOUR_MS)
    today = (now_ms + offset_ms) // DAY_MS
    # Only whole weeks count, so that no day of the week is seen more often than another.
    weeks = min((today - (min(use, default=today * 24) + shift) // 24) // 7, WEEKS_SEEN)
    days, hours = [0.0] * 7, [[0.0] * 24, [0.0] * 24]
    for hour, amount in use.items():
        day, of_day = divmod(hour + shift, 24)
        if today - 7 * weeks <= day < today:
            days[day % 7] += amount
            hours[day % 7 in _WEEKEND][of_day] += amount
    total = sum(days)
    if total <= 0:
        return Rhythm()
    # A few weeks say little about one day. So weekdays count alike, and so do the weekend's two,
    # but for a day that was off in every week, and not for want of allowance.
    usual = total / weeks if size else 0
    worked = [day for day in range(7) if days[day] or weeks < WEEKS_SEEN or usual > _SPENT]
    weights = []
    for hour in range(shift, shift + _HOURS):
        day = hour // 24 % 7
        alike = sum((other in _WEEKEND) == (day in _WEEKEND) for other in worked)
        share = hours[day in _WEEKEND][hour % 24] / total / alike if day in worked else 0
        weights.append((1 - _ANY_HOUR) * share + _ANY_HOUR / _HOURS)
    return Rhythm([0, *accumulate(weights)], usual)


def _in_percent(tokens: Mapping[int, float], size: int, rises: Sequence[Rise]) -> dict[int, float]:
    """A rise that this machine's use does not explain is spread over the hours in which it came."""
    use = {hour: 100 * amount / size for hour, amount in tokens.items()}
    for since_ms, until_ms, percent in rises:
        hours = range(since_ms // HOUR_MS + 1, until_ms // HOUR_MS)
        unexplained = max(0, percent - sum(use.get(hour, 0) for hour in hours))
        for hour in hours:
            use[hour] = use.get(hour, 0) + unexplained / len(hours)
    return use
