"""Who spent a team's budget: as the rows of any report, or in the columns of FOCUS."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from mcp_cost import apps, clock
from mcp_cost.core import payers
from mcp_cost.core.periods import CALENDAR
from mcp_cost.money import USD
from mcp_cost.spend import summary
from mcp_cost.spend.queries import UNITEMISED, Cell
from mcp_cost.spend.scope import Calendar, Scope

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection

GROUPINGS = (
    *("member", *CALENDAR, "model", "project", "repository", "branch"),
    *("app", "provider", "payer", "budget"),
)
_PROVIDERS = {"anthropic": "Anthropic", "openai": "OpenAI", "google": "Google"}


class SpendRow(NamedTuple):
    """A row of the view `spend`."""

    budget: str
    day: date
    member: str
    project: str
    repository: str
    branch: str
    model: str
    app: str
    provider: str
    payer: str
    usd: Decimal
    plan_usd: Decimal
    list_usd: Decimal
    requests: Decimal
    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write_5m: Decimal
    cache_write_1h: Decimal

    def began_ms(self, tz: tzinfo | None) -> int:
        return clock.epoch_ms(datetime.combine(self.day, time(), tz))


def read(connection: Connection, budget: str, scope: Scope, tz: tzinfo | None) -> list[SpendRow]:
    """The database keeps whole days, so any day that the scope touches is in."""
    last_ms = min(scope.until_ms - 1, clock.now_ms() + 3650 * clock.DAY_MS)
    days = (clock.local(at_ms, tz).date() for at_ms in (scope.since_ms, last_ms))
    query = f"""SELECT {", ".join(SpendRow._fields)} FROM mcp_cost_reports.spend
        WHERE budget = %s AND day BETWEEN %s AND %s ORDER BY 2, 3, 4, 5, 6, 7, 8, 9, 10"""
    return [SpendRow(*row) for row in connection.execute(query, (budget, *days))]


def summarise(rows: Sequence[SpendRow], calendar: Calendar, by: Sequence[str]) -> summary.Summary:
    began = {day: row.began_ms(calendar.tz) for day, row in {r.day: r for r in rows}.items()}
    periods = {(p, day): calendar.name(p, began[day]) for day in began for p in CALENDAR}

    def name(row: SpendRow, grouping: str) -> str:
        if grouping in CALENDAR:
            return periods[grouping, row.day]
        if grouping == "branch" and row.branch:  # Every repository has a branch called main.
            return f"{row.repository or row.project}:{row.branch}"
        return str(getattr(row, grouping) or (UNITEMISED if grouping == "model" else ""))

    def cell(row: SpendRow) -> Cell:
        group, at_ms = tuple(name(row, grouping) for grouping in by), began[row.day]
        counts = {field: int(getattr(row, field)) for field in SpendRow._fields[-6:]}
        cost = int(USD * (row.usd + row.plan_usd))
        return Cell(group, row.model, row.app, row.payer, at_ms, at_ms, cost=cost, **counts)

    return summary.gather(by, map(cell, rows))


def focus(rows: Sequence[SpendRow], calendar: Calendar) -> tuple[list[str], Iterator[list[object]]]:
    """The header and rows of the FinOps Open Cost and Usage Specification."""
    blank = SpendRow._make(["", date(2000, 1, 1), *[""] * 8, *[Decimal()] * 9])
    return list(_in_focus(blank, calendar)), ([*_in_focus(row, calendar).values()] for row in rows)


def _in_focus(row: SpendRow, calendar: Calendar) -> dict[str, object]:
    """Version 1.2's mandatory columns, the two that later versions add, and a few more."""
    day, month = (calendar.bounds(period, row.began_ms(calendar.tz)) for period in ("day", "month"))
    provider = _PROVIDERS.get(row.provider, row.provider or payers.UNKNOWN)
    app = apps.named(row.app).title if row.app in apps.NAMES else row.app or payers.UNKNOWN
    tags = {
        name: tag for name in ("project", "repository", "branch") if (tag := getattr(row, name))
    }
    # A quantity must not be null. Where no tokens were counted, it is the dollars metered.
    tokens = sum(row[-5:])
    quantity, unit = (tokens, "Tokens") if tokens else (row.list_usd, "Dollars")
    return {
        "BilledCost": row.usd,
        "BillingAccountId": row.budget,
        "BillingAccountName": row.budget,
        "BillingCurrency": "USD",
        "BillingPeriodEnd": clock.iso(month[1]),
        "BillingPeriodStart": clock.iso(month[0]),
        "ChargeCategory": "Usage",
        "ChargeClass": None,
        "ChargeDescription": f"{app}, {row.model or 'not itemised'}",
        "ChargeFrequency": "Usage-Based",
        "ChargePeriodEnd": clock.iso(day[1]),
        "ChargePeriodStart": clock.iso(day[0]),
        "ConsumedQuantity": quantity,
        "ConsumedUnit": unit,
        "ContractedCost": row.usd + row.plan_usd,
        "EffectiveCost": row.usd,
        "HostProviderName": provider,
        "InvoiceIssuerName": provider,
        "ListCost": row.list_usd,
        "PricingQuantity": quantity,
        "PricingUnit": unit,
        "ProviderName": provider,
        "PublisherName": provider,
        "ServiceCategory": "AI and Machine Learning",
        "ServiceName": app,
        "ServiceProviderName": provider,
        "ServiceSubcategory": "Generative AI",
        "SubAccountId": row.member,
        "SubAccountName": row.member,
        "Tags": json.dumps(tags, ensure_ascii=False) if tags else None,
        "x_Model": row.model,
        "x_Payer": row.payer,
    }
