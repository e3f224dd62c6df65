"""How large a window is taken to be, in weighted tokens."""

from __future__ import annotations

import json
from typing import NamedTuple

from mcp_cost.core.windows import CALIBRATED, LENGTH_MS, PLAN_DEFAULT, SHORT, WEEKLY
from mcp_cost.features.pace.allowance import TRUSTED_MS, Calibration
from mcp_cost.features.pace.promotions import Promotion

PLANS = {"pro": 1, "max-5x": 5, "max-20x": 20}
# The one published figure is a Max 5x week. The 5-hour figure is a guess: an eighth of that.
_MAX_5X = {WEEKLY: 39_500_000, SHORT: 39_500_000 // 8}
STATED = "CLAUDE_PACE_BUDGETS"


class Budget(NamedTuple):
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
) -> Budget | None:
    default = _MAX_5X.get(window, 0) * PLANS.get(plan, 0) // PLANS["max-5x"]
    running = promotion if promotion and now_ms < promotion.ends_ms else None
    if calibration is None or not calibration.budget:
        tokens = round(default * (running.factor if running else 1))
        doubt = "the budget is the plan's default"
        return Budget(tokens, PLAN_DEFAULT, f"{plan} default", doubt, tokens) if tokens else None
    tokens, doubt = calibration.budget, ""
    if promotion and promotion.ended_between(calibration.budget_ms, now_ms):
        tokens, doubt = round(tokens / promotion.factor), "a promotion ended after the calibration"
    elif running and calibration.budget_ms < running.noted_ms:
        doubt = "a promotion may have begun after the calibration"
    elif now_ms - calibration.budget_ms > TRUSTED_MS:
        doubt = "the calibration is over 14 days old"
    at_most = max(tokens, calibration.peak, default // 2)
    return Budget(max(1, tokens), CALIBRATED, "calibration", doubt, at_most)
