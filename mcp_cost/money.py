"""Money is an integer count of microcents (10^-8 USD). Dollars appear only at the edges."""

from __future__ import annotations

import re

from mcp_cost.errors import UserError

USD = 100_000_000
MAX_USD = 1_000_000_000  # Keeps every sum far inside SQLite's 64-bit integers.


def microcents(usd: float) -> int:
    return round(usd * USD)


def dollars(amount: int) -> float:
    return amount / USD


def show_usd(amount: int) -> str:
    """`$1,234.50`. An amount under a cent keeps four places, so that it does not read as zero."""
    places = 4 if 0 < abs(amount) < USD // 100 else 2
    return f"{'-' if amount < 0 else ''}${abs(amount) / USD:,.{places}f}"


def parse_amount(text: str) -> float:
    """Read a number as people type it: `5`, `$5`, `5.50`, `1,200`, `5 USD`, `200k`."""
    bare = text.strip().lower()
    match = re.fullmatch(
        r"(?:us)?\$? ?((?:[1-9]\d{0,2}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d{0,12})?|\.\d{1,12})"
        r"([km]?) ?(?:\$|usd|dollars?)?",
        bare,
        re.ASCII,
    )
    if not match:
        if re.fullmatch(r"\$?\d{1,12},\d{1,2}\$?", bare):
            raise UserError(f"{bare!r} has a decimal comma. Write {bare.replace(',', '.')}.")
        raise UserError(f"{text[:40]!r} is not an amount. Write a number such as 5, $5 or 5.50.")
    amount = float(match[1].replace(",", "")) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]
    if amount > MAX_USD:
        raise UserError(f"{bare} is too large. The most is {MAX_USD:,}.")
    return amount
