"""How large a window is, in weighted tokens, and what is left of it when no figure is current."""

from __future__ import annotations

import json
from typing import NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.core.windows import (
    CALIBRATED,
    CRITICAL,
    LENGTH_MS,
    PLAN_DEFAULT,
    SHORT,
    WEEKLY,
    Window,
    left,
    mode_of,
)
from mcp_cost.features.pace import accounts, queries
from mcp_cost.features.pace.allowance import (
    AHEAD_MS,
    BY_HAND,
    TRUSTED_MS,
    WEEK_MS,
    Calibration,
    Promotion,
    Reading,
)
from mcp_cost.guard.check import View
from mcp_cost.ledger.sums import SLOT_MS

PLANS = {"pro": 1, "max-5x": 5, "max-20x": 20}
# The one published figure is a Max 5x week. The 5-hour figure is a guess: an eighth of that.
_MAX_5X = {WEEKLY: 39_500_000, SHORT: 39_500_000 // 8}
STATED = "CLAUDE_PACE_BUDGETS"
_LEAST_KEPT_MS = 2 * TRUSTED_MS
_FULL = 1.2  # A week that took more than this many times its size shows the size to be wrong.


class WindowSize(NamedTuple):
    tokens: int
    quality: str
    source: str
    doubt: str = ""
    at_most: int = 0  # The largest it could well be.


def read_plan(text: str, origin: str, notes: list[str]) -> str:
    """`max-5x` for `Max 5x` or `max_5x`."""
    bare = "".join(filter(str.isalnum, text[:40].lower()))
    plan = next((plan for plan in PLANS if plan.replace("-", "") == bare), "")
    if bare and not plan:
        notes.append(f"{origin} is ignored: {text[:40]!r} is not one of {', '.join(PLANS)}.")
    return plan


def read_stated(text: str, notes: list[str]) -> dict[str, int]:
    try:
        given = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        given = None
    if isinstance(given, dict) and all(
        window in LENGTH_MS and type(tokens) in (int, float) and 1 <= tokens < 1e15
        for window, tokens in given.items()
    ):
        return {window: int(tokens) for window, tokens in given.items()}
    notes.append(
        f"{STATED} is ignored. Give weighted tokens for {', '.join(LENGTH_MS)} as JSON, "
        'such as {"short_window":30000000}.'
    )
    return {}


def infer(
    window: str,
    calibration: Calibration | None,
    plan: str,
    promotion: Promotion | None,
    now_ms: int,
) -> WindowSize | None:
    default = _MAX_5X.get(window, 0) * PLANS.get(plan, 0) // PLANS["max-5x"]
    running = promotion if promotion and now_ms < promotion.ends_ms else None
    if calibration is None or not calibration.budget:
        tokens = round(default * (running.factor if running else 1))
        doubt = "the budget is the plan's default"
        return (
            WindowSize(tokens, PLAN_DEFAULT, f"{plan} default", doubt, tokens) if tokens else None
        )
    tokens, doubt = calibration.budget, ""
    if promotion and promotion.ended_between(calibration.budget_ms, now_ms):
        tokens, doubt = round(tokens / promotion.factor), "a promotion ended after the calibration"
    elif running and calibration.budget_ms < running.noted_ms:
        doubt = "a promotion may have begun after the calibration"
    elif now_ms - calibration.budget_ms > TRUSTED_MS:
        doubt = "the calibration is over 14 days old"
    at_most = max(tokens, calibration.peak, default // 2)
    return WindowSize(max(1, tokens), CALIBRATED, "calibration", doubt, at_most)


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
    budget = infer(key, calibration, plan, queries.promotions(db).get(key), now_ms)
    if stated:
        budget = WindowSize(stated, CALIBRATED, STATED, "", stated)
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

    least = 0 if stated else _least_size(view, account, key)
    size = max(budget.tokens, least)
    used = base + 100 * growth / size
    window = window._replace(remaining=left(used), size=size)
    if anchor and not growth and not stated:
        return window  # Nothing here is inferred.
    window = window._replace(quality=budget.quality, source=budget.source, doubt=budget.doubt)
    if not stated and (used > 100 or 0 < least <= tokens):
        if tokens > least:
            known = queries.least_sizes(db, account)
            queries.put_least_sizes(db, account, {**known, key: [tokens, now_ms]})
        return window._replace(remaining=None, doubt="use has passed the assumed budget")
    if window.doubt:
        return window
    if not queries.is_scanned(db):
        return window._replace(doubt="the history has not been read to its end")
    at_best = window._replace(remaining=left(base + 100 * growth / max(size, budget.at_most)))
    if mode_of(window) == CRITICAL != mode_of(at_best):
        return window._replace(doubt="the budget may be too small, from use elsewhere")
    return window


def _least_size(view: View, account: int, key: str) -> int:
    """The most that one period is known to have allowed."""
    tokens, at_ms = queries.least_sizes(view.db, account).get(key, (0, 0))
    return int(tokens) if view.now_ms - at_ms < _LEAST_KEPT_MS else 0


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
    for slot_ms in queries.busy_slots(view.db, account, since_ms, now_ms):
        if slot_ms >= ends_ms:
            ends_ms = slot_ms + length_ms
        elif ends_ms == since_ms and queries.weighted_tokens(
            view.db, account, since_ms, slot_ms + SLOT_MS
        ):
            ends_ms = since_ms + length_ms
    return (ends_ms - length_ms, ends_ms) if now_ms < ends_ms else (now_ms, None)


def plausible(key: str) -> int:
    """The least that a window can be: half the smallest plan's. Use elsewhere can imply less."""
    return _MAX_5X.get(key, _MAX_5X[WEEKLY]) // PLANS["max-5x"] // 2


def week_worth(view: View) -> int | None:
    """What a week's allowance is worth at list prices, if this machine has seen enough of it."""
    account = accounts.of(view).id
    known = queries.calibrations(view.db, account).get(WEEKLY)
    if not (known and known.anchor.resets_ms) or known.peak < plausible(WEEKLY):
        return None
    ends = [known.anchor.resets_ms - back * WEEK_MS for back in range(5)]
    most = max(queries.weighted_tokens(view.db, account, end - WEEK_MS, end) for end in ends)
    return implied_worth(view) if most <= _FULL * known.peak else None


def implied_worth(view: View) -> int | None:
    """The week's size in tokens, at the prices of the work that it was sized by.

    Use elsewhere makes it look smaller, so this goes by the largest recent size.
    """
    db, account = view.db, accounts.of(view).id
    known = queries.calibrations(db, account).get(WEEKLY)
    if not (known and known.budget):
        return None
    until_ms = known.budget_ms - known.budget_ms % SLOT_MS + AHEAD_MS
    span = (until_ms - WEEK_MS - AHEAD_MS, until_ms)
    tokens, cost = queries.weighted_tokens(db, account, *span), queries.cost(db, account, *span)
    return round(known.peak * cost / tokens) if tokens and cost else None
