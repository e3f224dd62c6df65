"""A subscriber's spend as a share of the weekly allowance. It is always called an estimate."""

from __future__ import annotations

from typing import Any

from mcp_cost.guard import listeners
from mcp_cost.guard.check import View
from mcp_cost.money import dollars

FIELD = "estimated_week_percent"


def size(view: View) -> int | None:
    """What a whole week's allowance is worth at list price, if that has been measured."""
    if not view.state.conversation.subscriber:
        return None
    return next(iter(listeners.gather("week_worth", view)), None)


def add_shares(report: dict[str, Any], week: int | None) -> dict[str, Any]:
    """Give each row of a report's JSON, and its totals, their share."""
    if week:
        for row in (*report["rows"], report["totals"]):
            row[FIELD] = round(100 * row["usd"] / dollars(week), 2)
    return report
