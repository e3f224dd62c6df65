"""A budget as `team status` shows it."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from mcp_cost import clock
from mcp_cost.features.team import reading, standing, words
from mcp_cost.features.team.backend import Balance
from mcp_cost.features.team.postgres import Connection, is_upgraded
from mcp_cost.features.team.reading import Budget, LimitRow, Terms
from mcp_cost.money import USD, show_usd
from mcp_cost.text import printable


class Overview(NamedTuple):
    budget: Budget
    terms: Terms
    limits: list[LimitRow]  # Everyone's.


def read(connection: Connection, name: str | None) -> list[Overview]:
    budgets = reading.budgets(connection, name)
    if not is_upgraded(connection):
        return [Overview(budget, Terms(), []) for budget in budgets]
    return [
        Overview(each, reading.terms(connection, each.name), reading.limits(connection, each.name))
        for each in budgets
    ]


def describe(overview: Overview) -> dict[str, object]:
    budget, terms, limits = overview
    return {
        "budget": budget.name,
        "frozen": budget.frozen,
        "timezone": budget.timezone,
        "member_percent": budget.member_percent,
        "limits": {standing.key_of(row.scope): words.figures(row) for row in budget.balances},
        **terms._asdict(),
        "all_limits": [
            {
                "kind": row.kind,
                "name": row.name,
                "period": row.period,
                **words.figures(_balance(row)),
                "increase": float(row.increase_usd),
                "increase_ends_at": clock.iso(ends_ms) if (ends_ms := _ends_ms(row)) else None,
            }
            for row in limits
        ],
    }


def render(overview: Overview, now_ms: int) -> str:
    budget, terms, limits = overview
    heading = f"{budget.name} ({budget.timezone}){', frozen' if budget.frozen else ''}"
    lines = [words.standing(row, now_ms) for row in budget.balances] or ["no limit is set"]
    others = [row for row in limits if row.kind != "team"]
    if others and not budget.balances:
        lines = ["no limit is set for the whole team"]
    for row in others:
        name = words.limit_name(row.period, row.name)
        lines.append(f"{name}: {words.facts(_balance(row), now_ms)}")
    for row in limits:
        if ends_ms := _ends_ms(row):
            name, left = words.limit_name(row.period, row.name), ends_ms - now_ms
            added = show_usd(_microcents(row.increase_usd))
            lines.append(f"the {name} includes {added} more for {clock.show_duration(left)}")
    if terms.only_roles is not None:
        lines.append(
            f"who may spend it: {printable(', '.join(terms.only_roles), 2000) or 'nobody'}"
        )
    if terms.alert_percents is not None:
        moments = [*(f"{percent}%" for percent in terms.alert_percents), "a stop"]
        lines.append(f"alerts at: {', '.join(moments)}")
        if terms.alert_problem:
            lines.append(f"an alert is unsent: {printable(terms.alert_problem)}")
    return "\n  ".join([printable(heading), *lines])


def _balance(row: LimitRow) -> Balance:
    limit, spent, held = map(_microcents, (row.limit_usd, row.spent_usd, row.held_usd))
    return Balance(
        row.period, limit - spent - held, limit, spent, held, clock.epoch_ms(row.resets_at)
    )


def _ends_ms(row: LimitRow) -> int | None:
    return clock.epoch_ms(row.increase_ends_at) if row.increase_ends_at else None


def _microcents(usd: Decimal) -> int:
    return int(usd * USD)
