"""Subagents' tokens, repriced at the model of the session that started them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars
from mcp_cost.providers.prices import Prices
from mcp_cost.text import printable

LABEL = (
    "A counterfactual, not a saving: the same tokens repriced at the session's model. "
    "That model might have needed more tokens or fewer."
)


def reprice(db: Db, prices: Prices, since_ms: int) -> dict[str, Any]:
    by_type: dict[str, Counter[str]] = defaultdict(Counter)
    for rows in charges.sessions_since(db, since_ms):
        # A subagent can answer before the response that started it is booked.
        model = next((row.model for row in rows if not row.agent), None)
        types, seen = sessions.agent_types(db, rows[0].session), set()
        for row in rows:
            if not row.agent:
                model = row.model
            elif model:
                sums = by_type[types.get(row.agent) or "unknown"]
                sums["runs"] += row.agent not in seen
                sums["cost"] += row.cost
                sums["repriced"] += prices.price(model, row.usage, row.at_ms).cost
                seen.add(row.agent)
    ranked = sorted(by_type.items(), key=lambda pair: -pair[1]["cost"])
    agents = [{"agent": printable(name, 80), **_figures(sums)} for name, sums in ranked]
    return {"label": LABEL, **_figures(sum(by_type.values(), Counter())), "agents": agents}


def _figures(sums: Counter[str]) -> dict[str, Any]:
    return {
        "runs": sums["runs"],
        "usd": dollars(sums["cost"]),
        "usd_at_session_model": dollars(sums["repriced"]),
    }
