"""Tables that fit the terminal, in which every cell is plain text."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from mcp_cost.text import printable

_GAP = 2
_NARROWEST_NAME = 16
_BOLD = Style(bold=True)


class Column(NamedTuple):
    title: str
    spare: int = 0  # Where room is short, the highest goes first. 0 always stays.
    name: bool = False  # Set left, and shortened before any figure is.


def is_screen() -> bool:
    """A pipe has no size to fit, so it gets every row and column."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def console() -> Console:
    return Console(width=None if is_screen() else 1000, markup=False, highlight=False, emoji=False)


def table(
    columns: Sequence[Column],
    rows: Sequence[Sequence[str | Text]],
    width: int,
    footer: Sequence[str] | None = None,
) -> Segments:
    """Laid out here, because rich's own table takes a millisecond a row."""
    lines = [[column.title for column in columns], *rows, *([footer] if footer else [])]
    texts = [_plain(cells) for cells in zip(*lines)]
    widths = _fit(columns, [_widest(cells) for cells in texts], width)
    laid = list(zip(*(_aligned(texts[n], size, columns[n].name) for n, size in widths.items())))
    rule = Segment("─" * (sum(widths.values()) + _GAP * (len(widths) - 1)) + "\n")
    drawn = [*_line(laid[0], _BOLD), rule]
    for row, cells in zip(rows, laid[1:]):
        if Text in map(type, row):
            drawn += _styled_line(cells, [row[n] for n in widths])
        else:
            drawn += _line(cells)
    if footer:
        drawn += [rule, *_line(laid[-1], _BOLD)]
    return Segments(drawn)


def _fit(columns: Sequence[Column], natural: Sequence[int], width: int) -> dict[int, int]:
    """The width of each column that is kept."""
    widths = dict(enumerate(natural))

    def cut(longest_name: int) -> dict[int, int]:
        return {n: min(w, longest_name) if columns[n].name else w for n, w in widths.items()}

    def fits(longest_name: int) -> bool:
        return sum(cut(longest_name).values()) + _GAP * (len(widths) - 1) <= width

    for n in sorted(widths, key=lambda n: -columns[n].spare):
        if columns[n].spare and not fits(2 * _NARROWEST_NAME):
            del widths[n]
    return cut(next(filter(fits, range(max(widths.values()), 4, -1)), 4))


def _plain(cells: Sequence[str | Text]) -> list[str]:
    """One column. Nearly all are plain already, so each step tries the whole of it at once."""
    texts = list(map(str, cells))
    if "".join(texts).isprintable() and max(map(len, texts)) <= 200:
        return texts
    return list(map(printable, texts))


def _widest(texts: Sequence[str]) -> int:
    return max(map(len if "".join(texts).isascii() else cell_len, texts))


def _aligned(texts: Sequence[str], size: int, is_name: bool) -> list[str]:
    if "".join(texts).isascii() and _widest(texts) <= size:
        return list(map(str.ljust if is_name else str.rjust, texts, repeat(size)))
    return [_padded(text, size, is_name) for text in texts]


def _padded(text: str, size: int, is_name: bool) -> str:
    room = size - cell_len(text)
    if room >= 0:
        return text + " " * room if is_name else " " * room + text
    if not text.startswith(("/", "~")):
        return set_cell_size(text, size - 1) + "…"
    while cell_len(text) >= size:  # Paths differ at their ends.
        text = text[1:]
    return set_cell_size(f"…{text}", size)


def _line(cells: Sequence[str], style: Style | None = None) -> list[Segment]:
    text = (" " * _GAP).join(cells)
    return [Segment(text, style), Segment.line()] if style else [Segment(f"{text}\n")]


def _styled_line(cells: Sequence[str], given: Sequence[str | Text]) -> list[Segment]:
    """A cell that was given as Text keeps the style that it has as a whole."""
    drawn = []
    for text, cell in zip(cells, given):
        style = Style.parse(str(cell.style)) if isinstance(cell, Text) else None
        drawn += [Segment(text, style), Segment(" " * _GAP)]
    return [*drawn[:-1], Segment.line()]
