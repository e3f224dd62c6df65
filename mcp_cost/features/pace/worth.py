"""What a weekly allowance is worth at list prices."""

from __future__ import annotations

from mcp_cost.core.windows import WEEKLY
from mcp_cost.features.pace import accounts, queries
from mcp_cost.features.pace.allowance import AHEAD_MS, WEEK_MS
from mcp_cost.guard.check import View
from mcp_cost.ledger.sums import SLOT_MS


def of_week(view: View) -> int | None:
    """Its size in tokens, at the prices of the work that it was sized by.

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
