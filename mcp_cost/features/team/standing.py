"""The team budget's last known standing, read from the local store with no network."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcp_cost.core.windows import Window, in_dollars
from mcp_cost.ledger.view import View

if TYPE_CHECKING:
    from mcp_cost.features.team.backend import Balance
    from mcp_cost.features.team.routes import Route


def windows(view: View) -> list[Window]:
    """In microcents, keyed `team_day_usd`, `team_member_month_usd`, `team_cycles_usd` and so on."""
    if not (view.settings["team.budget"] or view.settings["team.cycles_model_spend"]):
        return []
    from mcp_cost.features.team import routes  # Only a team pays for loading the rest.

    found = []
    for route in routes.for_spend(view):
        known = sorted(balances(view, route), key=lambda row: row.remaining)
        for row in known[:1] if route.cycles else known:
            limit = row.remaining + row.spent + row.held if row.limit is None else row.limit
            key = key_of("cycles" if route.cycles else row.scope)
            used = limit - row.remaining - row.held
            found.append(in_dollars(key, limit, used, row.resets_ms, "team"))
    return found


def key_of(scope: str) -> str:
    return f"team_{scope}_usd"


def balances(view: View, route: Route) -> list[Balance]:
    """As this session sees them: its own slices are free to it, and its own draws are spent."""
    from mcp_cost.features.team import link
    from mcp_cost.features.team.account import Account

    account = Account.load(view.db, route.id, view.state.session)
    leased = sum(piece["amount"] for piece in account.slices) if account else 0
    owed = sum(account.owed.values()) if account else 0
    found = []
    for row in link.load(view.db, route.id).balances:
        if row.limit is not None and row.resets_ms and row.resets_ms <= view.now_ms:
            row = row._replace(remaining=row.limit, spent=0, held=0, resets_ms=None)
        own = min(leased, row.held)
        remaining = row.remaining + own - owed
        found.append(row._replace(remaining=remaining, spent=row.spent + owed, held=row.held - own))
    return found
