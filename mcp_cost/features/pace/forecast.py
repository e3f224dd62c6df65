"""When a window runs out at the present pace, and whether that is before it resets."""

from __future__ import annotations

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import (
    ALLOWANCES,
    LENGTH_MS,
    ON_TRACK,
    SHORT,
    SPEND_LIMIT,
    TOO_FAST,
    UNKNOWN,
    WEEKLY,
    Window,
)
from mcp_cost.features.pace import queries, rhythm
from mcp_cost.features.pace.allowance import AHEAD_MS, LONGEST_MS, WEEK_MS
from mcp_cost.features.pace.rhythm import Rhythm
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, sessions, sums
from mcp_cost.ledger.db import get_meta, set_meta
from mcp_cost.ledger.sums import SLOT_MS

_HORIZON_MS = 366 * DAY_MS
_SURGE = 2  # A window cannot run out if it would last at this many times the expected pace.
_SHORT_BY_MS = 15 * MINUTE_MS  # Being less early than this is not worth a change of plan.


def judged(view: View, account: int, window: Window) -> Window:
    """An allowance window with its outlook. Figures that are not to be relied on give none."""
    resets_ms, remaining = window.resets_ms, window.remaining
    if not resets_ms or remaining is None or window.doubt or not window.enforceable:
        return window
    if not remaining:
        return window._replace(outlook=TOO_FAST, runs_out_ms=view.now_ms)
    if window.key == SHORT:
        return _judge_short(view, account, window, remaining, resets_ms)
    if window.key == SPEND_LIMIT:
        return _judge_spend_limit(view.now_ms, window, remaining, resets_ms)
    now_ms, used, own = view.now_ms, 100 - remaining, _rhythm(view, account)
    own = own if window.key == WEEKLY else Rhythm(own.done)
    out_ms = own.runs_out_ms(used, resets_ms, now_ms)
    # Whoever asks is at work now, even if this is their night or their day off.
    ahead = max(own.work_between(now_ms, resets_ms), (resets_ms - now_ms) / WEEK_MS)
    return window._replace(
        outlook=TOO_FAST if own.is_too_fast(out_ms, resets_ms, now_ms) else ON_TRACK,
        runs_out_ms=out_ms if out_ms - now_ms < _HORIZON_MS else None,
        expiring=remaining > _SURGE * own.rate(used, resets_ms, now_ms) * ahead,
    )


def _judge_short(
    view: View, account: int, window: Window, remaining: float, resets_ms: int
) -> Window:
    """Too fast only if it is so both since the window opened and in the last hour."""
    now_ms, ahead_ms = view.now_ms, resets_ms - view.now_ms
    lasts_ms = on_average_ms = _lasts_ms(remaining, max(HOUR_MS, LENGTH_MS[SHORT] - ahead_ms))
    if window.size:  # Whole quarter hours keep the sum to one query.
        since_ms, until_ms = (at - at % SLOT_MS for at in (now_ms - HOUR_MS, now_ms + AHEAD_MS))
        used = 100 * queries.weighted_tokens(view.db, account, since_ms, until_ms) / window.size
        lasts_ms = remaining * (now_ms - since_ms) / used if used else _HORIZON_MS
    return window._replace(
        outlook=TOO_FAST if max(lasts_ms, on_average_ms) < ahead_ms - _SHORT_BY_MS else ON_TRACK,
        runs_out_ms=_after(now_ms, lasts_ms),
        expiring=on_average_ms > _SURGE * ahead_ms,
    )


def _judge_spend_limit(now_ms: int, window: Window, remaining: float, resets_ms: int) -> Window:
    """Its period is not reported. The verdict is what holds for a day, a week and a month alike."""
    ahead_ms = resets_ms - now_ms
    periods = (DAY_MS, WEEK_MS, LONGEST_MS[SPEND_LIMIT] + AHEAD_MS)
    lasts = [_lasts_ms(remaining, max(ms / 7, ms - ahead_ms)) for ms in periods if ms >= ahead_ms]
    least, most = min(lasts, default=0), max(lasts, default=_HORIZON_MS)
    outlook = TOO_FAST if most < ahead_ms else ON_TRACK if least >= ahead_ms else UNKNOWN
    out_ms = None if outlook == UNKNOWN else _after(now_ms, most)
    return window._replace(outlook=outlook, runs_out_ms=out_ms, expiring=least > _SURGE * ahead_ms)


def _lasts_ms(remaining: float, elapsed_ms: float) -> float:
    return remaining * elapsed_ms / (100 - remaining) if remaining < 100 else _HORIZON_MS


def _after(now_ms: int, lasts_ms: float) -> int | None:
    return now_ms + round(lasts_ms) if lasts_ms < _HORIZON_MS else None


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


def runs_out_ms(view: View, window: Window) -> int | None:
    """For any window. None if it is not being used up, or if its rate cannot be told."""
    if not window.remaining:
        return None if window.remaining is None else view.now_ms
    if window.key in ALLOWANCES or not window.size:
        return window.runs_out_ms
    used, span_ms = _recent_use(view, window.key)
    lasts_ms = window.remaining * window.size * span_ms / used / 100 if used > 0 else _HORIZON_MS
    return _after(view.now_ms, lasts_ms)


def _recent_use(view: View, key: str) -> tuple[int, int]:
    """How much of the context or of a dollar limit went lately, and in how long."""
    db, now_ms = view.db, view.now_ms
    # Nobody keeps up a working hour's rate for a week, so the long windows go by a whole day.
    span_ms = HOUR_MS if key == "context" or key.endswith("day_usd") else DAY_MS
    since_ms, until_ms = now_ms - span_ms, now_ms + AHEAD_MS
    if key == "context":
        since_ms = max(since_ms, sessions.compacted_ms(db, view.state.session))
        rows = [r for r in charges.latest(db, view.state.session, "", 20) if r.at_ms > since_ms]
        if not rows:
            return 0, 0
        return rows[-1].context - rows[0].context, max(MINUTE_MS, now_ms - rows[0].at_ms)
    if key == "project_month_usd":
        return sums.period(db, since_ms, until_ms, view.state.project), span_ms
    return sums.cost_between(db, since_ms, until_ms), span_ms
