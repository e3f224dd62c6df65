"""When a window runs out at the present rate."""

from __future__ import annotations

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import LENGTH_MS, SHORT, Window
from mcp_cost.features.pace import queries
from mcp_cost.features.pace.allowance import AHEAD_MS
from mcp_cost.ledger.view import View
from mcp_cost.store import charges, sessions, sums

_HORIZON_MS = 366 * DAY_MS


def runs_out_ms(view: View, window: Window) -> int | None:
    """None if the window is not being used up, or if its rate cannot be told."""
    if not window.remaining:
        return None if window.remaining is None else view.now_ms
    percent, span_ms = _recent_use(view, window)
    lasts_ms = window.remaining * span_ms / percent if percent > 0 else _HORIZON_MS
    return view.now_ms + round(lasts_ms) if 0 < lasts_ms < _HORIZON_MS else None


def _recent_use(view: View, window: Window) -> tuple[float, int]:
    """The share of the window that went lately, and in how long."""
    db, now_ms, key = view.db, view.now_ms, window.key
    if key in LENGTH_MS and not window.size:  # The average since it opened is all there is.
        opened_ms = window.resets_ms - LENGTH_MS[key] if window.resets_ms else now_ms
        return 100 - (window.remaining or 0), now_ms - opened_ms
    if not window.size:
        return 0, 0
    # Nobody keeps up a working hour's rate for a week, so the long windows go by a whole day.
    span_ms = HOUR_MS if key in (SHORT, "context") or key.endswith("day_usd") else DAY_MS
    since_ms, until_ms = now_ms - span_ms, now_ms + AHEAD_MS
    if key in LENGTH_MS:
        used = queries.weighted_tokens(db, since_ms, until_ms, window.model)
    elif key == "context":
        since_ms = max(since_ms, sessions.compacted_ms(db, view.state.session))
        rows = [r for r in charges.latest(db, view.state.session, "", 20) if r.at_ms > since_ms]
        if not rows:
            return 0, 0
        used, span_ms = rows[-1].context - rows[0].context, max(MINUTE_MS, now_ms - rows[0].at_ms)
    elif key == "project_month_usd":
        used = sums.period(db, since_ms, until_ms, view.state.project)
    else:
        used = sums.cost_between(db, since_ms, until_ms)
    return 100 * used / window.size, span_ms
