"""What always-on text cost to carry, and what subagents would have cost on the main model."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from mcp_cost.core.usage import Usage
from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars
from mcp_cost.providers.prices import Prices
from mcp_cost.text import printable

_UNIT_TOKENS = 1000


class Carrying:
    def __init__(self, db: Db, prices: Prices, since_ms: int) -> None:
        # For each project: when a request was made, and what _UNIT_TOKENS of its prefix cost.
        self._requests: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for rows in charges.sessions_since(db, since_ms):
            for index, row in enumerate(row for row in rows if not row.agent):
                cost = _unit_cost(prices, row, first=index == 0)
                self._requests[row.project].append((row.at_ms, cost))
        for requests in self._requests.values():
            requests.sort()

    def cost(
        self, tokens: int, since_ms: int = 0, projects: Collection[str] | None = None
    ) -> tuple[int, int]:
        """How many requests carried the tokens, and what that cost."""
        costs = [
            cost
            for project, requests in self._requests.items()
            if projects is None or project in projects
            for _, cost in requests[bisect_left(requests, (since_ms, 0)) :]
        ]
        return len(costs), sum(costs) * tokens // _UNIT_TOKENS


def _unit_cost(prices: Prices, row: Charge, *, first: bool) -> int:
    """The block was read from the cache, unless this request had to build most of the cache."""
    usage = row.usage
    rebuilt = usage.cache_write > (0 if first else usage.cache_read)
    if usage.cache_read and not rebuilt:
        band = "cache_read"
    elif usage.cache_write:
        band = "cache_write_1h" if usage.cache_write_1h else "cache_write_5m"
    else:
        band = "input"
    # The whole prompt at that one rate, so that its long-prompt tier and multipliers apply.
    size = max(usage.prompt, _UNIT_TOKENS)
    alike = Usage(**{band: size}, fast=usage.fast, us=usage.us)
    return prices.price(row.model, alike, row.at_ms).cost * _UNIT_TOKENS // size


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
