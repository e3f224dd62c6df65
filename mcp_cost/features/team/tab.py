"""A tab: spend by model, app, provider and payer, as plain JSON.

Plan use is kept apart from billed money, which alone spends a budget. Spend whose payer is unknown
counts as billed, since it may be.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from mcp_cost.core.payers import PLAN, UNKNOWN
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db
from mcp_cost.text import printable

Tab = dict[str, list[int]]  # The names, joined by tabs, and their figures.
_NAMES = ("model", "app", "provider", "payer")
_TOKENS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
_FIGURES = ("cost", "list_cost", "requests", *_TOKENS)


def entry(model: str, app: str, provider: str, payer: str, *figures: int) -> Tab:
    """Figures that are left out are zero."""
    key = "\t".join(map(printable, (model, app, provider or UNKNOWN, payer or UNKNOWN)))
    return {key: [*figures, *[0] * (len(_FIGURES) - len(figures))]}


def of_charge(row: Charge) -> Tab:
    requests = int(row.kind == "request" and not row.part)
    figures = (row.cost, row.list_cost, requests, *(getattr(row, name) for name in _TOKENS))
    return entry(row.model, row.app, row.provider, row.payer, *figures)


def of_models(costs: Mapping[str, int], app: str) -> Tab:
    found: Tab = {}
    for model, cost in costs.items():
        add(found, entry(model, app, UNKNOWN, UNKNOWN, cost, cost))
    return found


def of_session(db: Db, session: str, since_ms: int, until_ms: int) -> Tab:
    """Without nested runs, which have accounts of their own, or other paid work."""
    found: Tab = {}
    for row in db.execute(
        f"""SELECT model, app, provider, payer, sum(cost), sum(list_cost),
            sum(kind = 'request' AND part = 0), {", ".join(f"sum({name})" for name in _TOKENS)}
        FROM charges WHERE session = ? AND at_ms BETWEEN ? AND ? AND kind != 'external'
        GROUP BY 1, 2, 3, 4""",
        (session, since_ms, until_ms),
    ):
        add(found, entry(*row))
    return found


def total(tab: Tab, *, plan: bool = False) -> int:
    return sum(tab[key][0] for key in _keys(tab, plan))


def add(tab: Tab, more: Tab) -> None:
    for key, figures in more.items():
        tab[key] = [a + b for a, b in zip_longest(tab.get(key, ()), figures, fillvalue=0)]


def growth(before: Tab, after: Tab) -> Tab:
    """What running totals have gained. Only their sum must grow: a cost can change its model."""
    found: Tab = {}
    for plan in (False, True):
        gap = total(after, plan=plan) - total(before, plan=plan)
        for key in sorted(_keys(after, plan), reverse=True):  # Unitemised spend comes last.
            more = [
                max(0, a - b) for a, b in zip_longest(after[key], before.get(key, ()), fillvalue=0)
            ]
            if gap > 0 and more[0]:
                found[key] = _cut(more, gap)
                gap -= found[key][0]
    return found


def take(tab: Tab, most: int, *, plan: bool) -> Tab:
    """Remove so much of the billed money, or of the plan use."""
    taken: Tab = {}
    for key in list(_keys(tab, plan)):
        if most > 0:
            taken[key] = _cut(tab[key], most)
            most -= taken[key][0]
            add(tab, {key: [-figure for figure in taken[key]]})
            if not tab[key][0]:
                del tab[key]
    return taken


def lines(tab: Tab) -> list[dict[str, Any]]:
    return [dict(zip((*_NAMES, *_FIGURES), (*key.split("\t"), *tab[key]))) for key in tab]


def _keys(tab: Tab, plan: bool) -> Iterator[str]:
    return (key for key in tab if key.endswith(f"\t{PLAN}") == plan)


def _cut(figures: list[int], most: int) -> list[int]:
    """Each figure's share of a cost of at most so much."""
    cost = figures[0]
    return figures if cost <= most else [figure * most // cost for figure in figures]
