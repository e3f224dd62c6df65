"""Estimate a subscription window from the ledger, where no measurement is current."""

from __future__ import annotations

from mcp_cost.clock import DAY_MS
from mcp_cost.core.windows import CALIBRATED, CRITICAL, LENGTH_MS, SHORT, Window, left, mode_of
from mcp_cost.features.pace import promotions, queries, sizes
from mcp_cost.features.pace.allowance import AHEAD_MS, BY_HAND, TRUSTED_MS, Calibration, Reading
from mcp_cost.features.pace.readings import floors_name
from mcp_cost.features.pace.sizes import STATED, Budget
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import get_meta, set_meta
from mcp_cost.ledger.sums import SLOT_MS

_FLOOR_KEPT_MS = 2 * TRUSTED_MS


def estimate(
    view: View,
    account: int,
    key: str,
    measured: Reading | None,
    calibration: Calibration | None,
    plan: str,
    stated: int | None,
) -> Window | None:
    """The last figure plus the use since; or, with none in this period, all the use in it."""
    db, now_ms = view.db, view.now_ms
    last = calibration.anchor if calibration else None
    figures = [r for r in (measured, last) if r and r.holds(now_ms)]
    anchor = max(figures, key=lambda reading: reading.at_ms, default=None)
    budget = sizes.infer(key, calibration, plan, promotions.known(db).get(key), now_ms)
    if stated:
        budget = Budget(stated, CALIBRATED, STATED, "", stated)
        anchor = measured if anchor and anchor.source == BY_HAND else anchor
    if budget is None and anchor is None:
        return None

    model = last.model if last else anchor.model if anchor else ""
    start_ms, resets_ms = _period(
        view, account, key, (anchor and anchor.resets_ms) or (last and last.resets_ms)
    )
    tokens = growth = queries.weighted_tokens(db, account, start_ms, now_ms + AHEAD_MS, model)
    if anchor:
        growth = queries.weighted_tokens(db, account, anchor.at_ms + 1, now_ms + AHEAD_MS, model)
        resets_ms = anchor.resets_ms
    base = anchor.used if anchor else 0
    window = Window(key, left(base), CALIBRATED, "calibration", resets_ms, model=model)
    if budget is None:
        # The figure stands, since the true one can only be lower, but it cannot move.
        return window._replace(doubt="the window's size is not known yet" if growth else "")

    floor = 0 if stated else _floor(view, account, key)
    size = max(budget.tokens, floor)
    used = base + 100 * growth / size
    window = window._replace(remaining=left(used), size=size)
    if anchor and not growth and not stated:
        return window  # Nothing here is inferred.
    window = window._replace(quality=budget.quality, source=budget.source, doubt=budget.doubt)
    if not stated and (used > 100 or 0 < floor <= tokens):
        if tokens > floor:
            set_meta(
                db,
                floors_name(account),
                {**get_meta(db, floors_name(account), {}), key: [tokens, now_ms]},
            )
        return window._replace(remaining=None, doubt="use has passed the assumed budget")
    if window.doubt:
        return window
    if not queries.is_scanned(db):
        return window._replace(doubt="the history has not been read to its end")
    at_best = window._replace(remaining=left(base + 100 * growth / max(size, budget.at_most)))
    if mode_of(window) == CRITICAL != mode_of(at_best):
        return window._replace(doubt="the budget may be too small, from use outside Claude Code")
    return window


def _floor(view: View, account: int, key: str) -> int:
    """The most that one period is known to have allowed."""
    tokens, at_ms = get_meta(view.db, floors_name(account), {}).get(key, (0, 0))
    return int(tokens) if view.now_ms - at_ms < _FLOOR_KEPT_MS else 0


def _period(
    view: View, account: int, key: str, known_reset_ms: int | None
) -> tuple[int, int | None]:
    """When the current period began, and when it resets if that can be told."""
    now_ms, length_ms = view.now_ms, LENGTH_MS[key]
    if known_reset_ms and (key != SHORT or now_ms < known_reset_ms):
        periods = max(0, (now_ms - known_reset_ms) // length_ms + 1)
        resets_ms = known_reset_ms + periods * length_ms
        return resets_ms - length_ms, resets_ms
    if key != SHORT:
        return now_ms - length_ms, None
    # A 5-hour window opens with the first use after the last one closed.
    since_ms = ends_ms = max(known_reset_ms or 0, now_ms - 2 * DAY_MS)
    for slot_ms in queries.busy_slots(view.db, since_ms, now_ms):
        if slot_ms >= ends_ms:
            ends_ms = slot_ms + length_ms
        elif ends_ms == since_ms and queries.weighted_tokens(
            view.db, account, since_ms, slot_ms + SLOT_MS
        ):
            ends_ms = since_ms + length_ms
    return (ends_ms - length_ms, ends_ms) if now_ms < ends_ms else (now_ms, None)
