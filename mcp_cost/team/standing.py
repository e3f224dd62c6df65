"""The team budget's last known standing, read from the local store with no network."""

from __future__ import annotations

from mcp_cost.budget.view import View
from mcp_cost.policy.gate import Gauge


def gauges(view: View) -> list[Gauge]:
    """In microcents, keyed `team_day_usd`, `team_week_usd`, `team_month_usd` and the like."""
    return []
