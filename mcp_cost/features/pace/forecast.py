"""Whether a window lasts until it resets: what is left, against the time left and the usual rate.

There is one forecast for each window, and all that is said of it follows from that.
"""

from __future__ import annotations

from collections.abc import Callable

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import HEALTHY_ABOVE, LENGTH_MS, SHORT, SPEND_LIMIT, WEEKLY, Window
from mcp_cost.features.pace import queries, rhythm, sizes
from mcp_cost.features.pace.allowance import AHEAD_MS, LONGEST_MS, WEEK_MS
from mcp_cost.features.pace.rhythm import Rhythm
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.db import get_meta, set_meta
from mcp_cost.ledger.sums import SLOT_MS

_HORIZON_MS = 366 * DAY_MS
_WORKING_HOURS = 40  # In a week.
_SHORT_BY_MS = 15 * MINUTE_MS  # Being less early than this is not worth a change of plan.

Used = Callable[[int, int], float]  # The percentage of a window that went between two times.


def of_allowance(view: View, account: int, window: Window) -> Window:
    def used(since_ms: int, until_ms: int) -> float:
        if not window.size:
            return 0
        tokens = queries.weighted_tokens(view.db, account, since_ms, until_ms, window.model)
        return 100 * tokens / max(window.size, sizes.plausible(window.key))

    if window.remaining is None or not window.resets_ms:
        return window
    if window.remaining <= window.reserve:
        found = window._replace(lasts=False, runs_out_ms=view.now_ms)
    elif window.key == SHORT:
        found = _after_a_burst(view, _by_average(view.now_ms, window), used, 0)
    elif window.key == SPEND_LIMIT:
        found = _of_unknown_period(view.now_ms, window)
    else:
        own = _rhythm(view, account)
        found = _by_rhythm(view, window, own if window.key == WEEKLY else Rhythm(own.done), used)
    if window.doubt or window.stale:  # It raises no alarm, and need not hold work back.
        return window._replace(lasts=found.lasts or None)
    return found


def of_dollars(
    view: View,
    account: int,
    window: Window,
    length_ms: int,
    spent: Callable[[int, int], int] | None,
) -> Window:
    """`spent` sums between two quarter hours. A team's budget has none: others spend it too."""

    def used(since_ms: int, until_ms: int) -> float:
        return 100 * spent(since_ms, until_ms) / window.size if spent else 0

    if not (window.applies and window.resets_ms and window.resets_ms > view.now_ms):
        return window
    if not window.remaining:
        return window._replace(lasts=False, runs_out_ms=view.now_ms)
    began_ms, first = window.resets_ms - length_ms, queries.first_slot(view.db)
    seen = min(rhythm.WEEKS_SEEN, (began_ms - first * SLOT_MS) // WEEK_MS) if first else 0
    usual = used(began_ms - seen * WEEK_MS, began_ms) / seen if seen > 0 else 0
    own = Rhythm(_rhythm(view, account).done, usual, length_ms / WEEK_MS)
    found = _by_rhythm(view, window, own, used)
    # A busy first hour says little about the day, and the default daily limit is everyone's.
    return found if found.lasts or window.remaining <= HEALTHY_ABOVE else window


def of_context(view: View, window: Window) -> Window:
    """It has no reset, so only a time: by its growth in the last hour."""
    db, session, now_ms = view.db, view.state.session, view.now_ms
    since_ms = max(now_ms - HOUR_MS, sessions.compacted_ms(db, session))
    rows = [row for row in charges.latest(db, session, "", 20) if row.at_ms > since_ms]
    if not rows or rows[-1].context <= rows[0].context:
        return window
    growth = 100 * (rows[-1].context - rows[0].context) / window.size
    lasts_ms = (window.remaining or 0) * max(MINUTE_MS, now_ms - rows[0].at_ms) / growth
    return window._replace(runs_out_ms=now_ms + round(lasts_ms))


def _by_rhythm(view: View, window: Window, own: Rhythm, used: Used) -> Window:
    now_ms, resets_ms, gone = view.now_ms, window.resets_ms or 0, 100 - (window.remaining or 0)
    out_ms = own.runs_out_ms(gone, resets_ms, now_ms, window.reserve)
    found = _verdict(window, out_ms, too_fast=own.is_too_fast(out_ms, resets_ms, now_ms))
    # Whoever asks is at work now, even if this is their night or their day off.
    an_hour = own.rate(gone, resets_ms, now_ms) / _WORKING_HOURS if own.weeks > 0.5 else 0
    return _after_a_burst(view, found, used, an_hour)


def _after_a_burst(view: View, window: Window, used: Used, an_hour: float) -> Window:
    """Whatever the usual rate, it does not last if one more hour like the last would empty it."""
    now_ms, room = view.now_ms, (window.remaining or 0) - window.reserve
    since_ms, until_ms = (at - at % SLOT_MS for at in (now_ms - HOUR_MS, now_ms + AHEAD_MS))
    an_hour = max(an_hour, used(since_ms, until_ms) * HOUR_MS / (now_ms - since_ms))
    if room >= an_hour:
        return window
    out_ms = now_ms + round(HOUR_MS * room / an_hour)
    ends_ms = window.resets_ms if window.lasts else window.runs_out_ms
    return window._replace(lasts=False, runs_out_ms=out_ms) if out_ms < (ends_ms or 0) else window


def _by_average(now_ms: int, window: Window) -> Window:
    ahead_ms = (window.resets_ms or 0) - now_ms
    lasts_ms = _lasts_ms(window, max(HOUR_MS, LENGTH_MS[SHORT] - ahead_ms))
    too_fast = lasts_ms + min(_SHORT_BY_MS, lasts_ms / 4) < ahead_ms
    return _verdict(window, now_ms + lasts_ms, too_fast=too_fast)


def _of_unknown_period(now_ms: int, window: Window) -> Window:
    """A gateway reports none. The verdict is what holds for a day, a week and a month alike."""
    ahead_ms = (window.resets_ms or 0) - now_ms
    periods = (DAY_MS, WEEK_MS, LONGEST_MS[SPEND_LIMIT] + AHEAD_MS)
    lasts = [_lasts_ms(window, max(ms / 7, ms - ahead_ms)) for ms in periods if ms >= ahead_ms]
    if not lasts or min(lasts) < ahead_ms <= max(lasts):
        return window
    return _verdict(window, now_ms + max(lasts), too_fast=max(lasts) < ahead_ms)


def _lasts_ms(window: Window, elapsed_ms: float) -> int:
    remaining = window.remaining or 0
    if remaining >= 100:
        return _HORIZON_MS
    return round((remaining - window.reserve) * elapsed_ms / (100 - remaining))


def _verdict(window: Window, out_ms: int, *, too_fast: bool) -> Window:
    resets_ms = window.resets_ms or 0
    if out_ms < resets_ms:
        return window._replace(lasts=not too_fast, runs_out_ms=out_ms if too_fast else None)
    return window._replace(lasts=True, runs_out_ms=min(out_ms, resets_ms + _HORIZON_MS))


def _rhythm(view: View, account: int) -> Rhythm:
    """Learnt once an hour, as every round of tool calls asks for it."""
    db, now_ms, name = view.db, view.now_ms, f"pace_rhythm:{account}"
    version, *saved = get_meta(db, name, [None])
    current = [now_ms // HOUR_MS, queries.first_slot(db)]
    if version == current or not queries.is_scanned(db):
        return Rhythm(*saved)
    until_ms = now_ms - now_ms % HOUR_MS
    since_ms = until_ms - rhythm.WEEKS_SEEN * WEEK_MS - 4 * DAY_MS  # They may open on days off.
    lead = clock.local(now_ms, view.settings.zone)
    lead = lead if lead.tzinfo else lead.astimezone()
    learnt = rhythm.learn(
        queries.hourly_tokens(db, account, since_ms, until_ms),
        queries.rises(db, account, since_ms),
        queries.calibrations(db, account).get(WEEKLY),
        now_ms,
        clock.epoch_ms(lead.replace(tzinfo=clock.zone("UTC"))) - now_ms,
    )
    set_meta(db, name, [current, [round(share, 6) for share in learnt.done], learnt.usual])
    return learnt
