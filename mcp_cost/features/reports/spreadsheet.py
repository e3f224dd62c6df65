"""A report's rows as CSV, in which no name can become a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from mcp_cost.features.reports import week
from mcp_cost.features.reports.figures import Figures
from mcp_cost.text import printable

_EXTRA = {
    "session": ("project", "first_at", "last_at"),
    "branch": ("project",),
    "block": ("ends_at",),
    "step": ("first_at",),
}
# Also after a semicolon, where a spreadsheet set to a decimal comma starts a new cell.
_BEFORE_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")


def to_csv(report: Mapping[str, Any]) -> str:
    """There is no row of totals, so that a column can be summed."""
    by = report["by"]
    fields = [*Figures().to_json(), *_EXTRA.get(by, ())]
    fields += [week.FIELD] if week.FIELD in report["totals"] else []
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([by, *fields])
    writer.writerows([_cell(row[field]) for field in ("key", *fields)] for row in report["rows"])
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _BEFORE_FORMULA.sub(r"\1'", printable(value, 1000))
    return f"{value:.8f}".rstrip("0").rstrip(".") if isinstance(value, float) else value
