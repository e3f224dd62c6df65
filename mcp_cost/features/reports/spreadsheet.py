"""A report's rows as CSV."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mcp_cost.cli import spreadsheet
from mcp_cost.features.reports import week
from mcp_cost.features.reports.figures import Figures

_EXTRA = {
    "session": ("project", "first_at", "last_at"),
    "branch": ("project",),
    "block": ("ends_at",),
    "step": ("first_at",),
}


def to_csv(report: Mapping[str, Any]) -> str:
    """There is no row of totals, so that a column can be summed."""
    by = report["by"]
    fields = [*Figures().to_json(), *_EXTRA.get(by, ())]
    fields += [week.FIELD] if week.FIELD in report["totals"] else []
    rows = ([row[field] for field in ("key", *fields)] for row in report["rows"])
    return spreadsheet.to_csv([by, *fields], rows)
