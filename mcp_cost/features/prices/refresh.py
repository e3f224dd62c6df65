"""Fetch genai-prices' published data, and keep the table made from it in the state folder."""

from __future__ import annotations

import json
from datetime import date
from typing import Any

from genai_prices import UpdatePrices

from mcp_cost.errors import UserError
from mcp_cost.features.prices.table import build_table
from mcp_cost.files import write_whole
from mcp_cost.providers.prices import load_table, merged

MOST_USD_PER_MILLION = 100_000


def refresh(path: str, today: date, url: str | None = None) -> None:
    """Replace the table at `path`, or raise and leave it as it is."""
    updater = UpdatePrices(url=url) if url else UpdatePrices()
    held = load_table(path)
    try:
        snapshot = updater.fetch()
        # Never dated before the table in use, or a slow clock would have it ignored.
        as_of = max(today, date.fromisoformat(held["as_of"]))
        table = build_table(
            snapshot.providers if snapshot else [], "genai-prices, refreshed", as_of
        )
        _check(table)
    # The library lets through whatever its HTTP client and its parser raise.
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise UserError(
            f"Prices could not be refreshed: {reason}. The table of {held['as_of']} stays in use."
        ) from error
    write_whole(path, json.dumps(merged(held, table)).encode())


def _check(table: dict[str, Any]) -> None:
    for name, spans in table["models"].items():
        for span in spans:
            rates = [*span["rates"], *(span.get("tier") or span)["rates"], span["fast"]]
            # A model at no price would be free to run past every limit.
            if not all(0 <= rate <= MOST_USD_PER_MILLION for rate in rates) or not all(rates[:2]):
                raise UserError(f"the data gives {name} an impossible price")
