"""Spend in the columns of FOCUS, the FinOps Open Cost and Usage Specification."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import datetime

from mcp_cost import clock
from mcp_cost.cli.spreadsheet import to_csv
from mcp_cost.features.team.reading import SpendRow


def _moment(moment: datetime) -> str:
    return clock.iso(clock.epoch_ms(moment))


def _tags(row: SpendRow) -> str:
    tags = {"project": row.project, "repository": row.repository, "branch": row.branch}
    return json.dumps({name: tag for name, tag in tags.items() if tag}, ensure_ascii=False)


# Version 1.2's mandatory columns, the two that later versions add, and a few more. None is a null.
_COLUMNS: dict[str, Callable[[SpendRow], object] | str | None] = {
    "BilledCost": lambda row: row.usd,
    "BillingAccountId": lambda row: row.budget,
    "BillingAccountName": lambda row: row.budget,
    "BillingCurrency": "USD",
    "BillingPeriodEnd": lambda row: _moment(row.month_ends),
    "BillingPeriodStart": lambda row: _moment(row.month_starts),
    "ChargeCategory": "Usage",
    "ChargeClass": None,
    "ChargeDescription": lambda row: f"Claude Code, {row.model or 'not itemised'}",
    "ChargeFrequency": "Usage-Based",
    "ChargePeriodEnd": lambda row: _moment(row.day_ends),
    "ChargePeriodStart": lambda row: _moment(row.day_starts),
    "ContractedCost": lambda row: row.usd,
    "EffectiveCost": lambda row: row.usd,
    "HostProviderName": "Anthropic",
    "InvoiceIssuerName": "Anthropic",
    "ListCost": lambda row: row.usd,
    "PricingQuantity": None,  # The database is sent no token counts.
    "PricingUnit": None,
    "ProviderName": "Anthropic",
    "PublisherName": "Anthropic",
    "ServiceCategory": "AI and Machine Learning",
    "ServiceName": "Claude Code",
    "ServiceProviderName": "Anthropic",
    "SubAccountId": lambda row: row.member,
    "SubAccountName": lambda row: row.member,
    "Tags": _tags,
    "x_Model": lambda row: row.model,
}


def to_focus(rows: Sequence[SpendRow]) -> str:
    cells = ([each(row) if callable(each) else each for each in _COLUMNS.values()] for row in rows)
    return to_csv(list(_COLUMNS), cells)
