"""Rows as CSV, in which no name can become a formula."""

from __future__ import annotations

import codecs
import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal

import click

from mcp_cost.text import printable

# Also after a semicolon, where a spreadsheet set to a decimal comma starts a new cell.
_BEFORE_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")


def print_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """In UTF-8. Where that is not the system's encoding, a spreadsheet needs a mark to see it."""
    text = to_csv(header, rows)
    expected = text.isascii() or codecs.lookup(sys.stdout.encoding).name == "utf-8"
    click.echo(text.encode("utf-8" if expected else "utf-8-sig"), nl=False)


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _BEFORE_FORMULA.sub(r"\1'", printable(value, 1000))
    if isinstance(value, (float, Decimal)):
        return f"{value:.8f}".rstrip("0").rstrip(".")
    return value
