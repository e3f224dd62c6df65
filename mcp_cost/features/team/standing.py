"""The team budget's last known standing, read from the local store with no network."""

from __future__ import annotations

from mcp_cost.core.windows import Window, in_dollars
from mcp_cost.features.team import checkout, link, routes
from mcp_cost.features.team.account import Account
from mcp_cost.features.team.backend import Balance, applying
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.check import View


def windows(view: View) -> list[Window]:
    """In microcents, keyed `team_day_usd`, `team_member_month_usd`, `team_cycles_usd` and so on."""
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
    account = Account.load(view.db, route.id, view.state.session)
    leased = sum(piece["amount"] for piece in account.slices) if account else 0
    owed = sum(account.owed.values()) if account else 0
    found = []
    known = link.load(view.db, route.id).balances
    if any(row.repository for row in known):
        repository = account.repository if account else None
        known = applying(known, repository or checkout.repository(view.state.project, view.env))
    for row in known:
        if row.limit is not None and row.resets_ms and row.resets_ms <= view.now_ms:
            row = row._replace(remaining=row.limit, spent=0, held=0, resets_ms=None)
        own = min(leased, row.held)
        remaining = 0 if row.over_limit else row.remaining + own - owed
        found.append(row._replace(remaining=remaining, spent=row.spent + owed, held=row.held - own))
    return found
