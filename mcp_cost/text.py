"""Other people's text, made safe to print."""

from __future__ import annotations


def printable(text: str, most: int = 200) -> str:
    """One line with no control, escape or bidirectional characters, cut to `most`."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else "" for c in text[: most * 4])
    return line if len(line) <= most else line[: most - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
