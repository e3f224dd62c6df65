"""Tables that fit the terminal, in which every cell is plain text."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mcp_cost.text import printable

_GAP = 2
_NARROWEST_NAME = 16


class Column(NamedTuple):
    title: str
    spare: int = 0  # Where room is short, the highest goes first. 0 always stays.
    name: bool = False  # Set left, and shortened before any figure is.


def console() -> Console:
    """A pipe has no width to fit, so it gets every column."""
    unbounded = not sys.stdout.isatty() and "COLUMNS" not in os.environ
    return Console(width=1000 if unbounded else None, markup=False, highlight=False, emoji=False)


def table(
    columns: Sequence[Column],
    rows: Sequence[Sequence[str | Text]],
    width: int,
    footer: Sequence[str] | None = None,
) -> Table:
    cells = [[c if isinstance(c, Text) else Text(printable(c)) for c in row] for row in rows]
    ends = [[column.title for column in columns], *([footer] if footer else [])]
    widths = {
        n: max([*(cell_len(end[n]) for end in ends), *(row[n].cell_len for row in cells)])
        for n in range(len(columns))
    }

    def excess(longest_name: int) -> int:
        shown = [min(w, longest_name) if columns[n].name else w for n, w in widths.items()]
        return sum(shown) + _GAP * (len(shown) - 1) - width

    for n in sorted(widths, key=lambda n: -columns[n].spare):
        if columns[n].spare and excess(2 * _NARROWEST_NAME) > 0:
            del widths[n]
    longest = next((n for n in range(max(widths.values()), 4, -1) if excess(n) <= 0), 4)

    drawn = Table(
        box=box.SIMPLE_HEAD if not footer else box.SIMPLE,
        show_edge=False,
        show_footer=bool(footer),
        padding=(0, _GAP - 1, 0, 0),
        pad_edge=False,
    )
    for n in widths:
        column = columns[n]
        drawn.add_column(
            Text(column.title),
            Text(footer[n] if footer else ""),
            justify="left" if column.name else "right",
            no_wrap=True,
            max_width=longest if column.name else None,
        )
    for row in cells:
        drawn.add_row(*(_keep_end(row[n], longest) if columns[n].name else row[n] for n in widths))
    return drawn


def _keep_end(cell: Text, most: int) -> Text:
    """Paths differ at their ends. Anything else is cut at the end, by the table."""
    text = cell.plain
    if cell.cell_len <= most or not text.startswith(("/", "~")):
        return cell
    while cell_len(text) >= most:
        text = text[1:]
    return Text(f"…{text}")
