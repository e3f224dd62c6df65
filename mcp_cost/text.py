"""Other people's text, made safe to print and to store."""

from __future__ import annotations

import json


def decode(data: bytes, errors: str = "strict") -> str:
    """A file's text, in whichever encoding its byte-order mark names, else UTF-8."""
    return data.decode(json.detect_encoding(data), errors)


def storable(text: str) -> str:
    """With no lone surrogate, which JSON and file names can hold but SQLite cannot."""
    return text.encode("utf-8", "backslashreplace").decode()


def printable(text: str, most: int = 200) -> str:
    """One line with no control, escape or bidirectional characters, cut to `most`."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else "" for c in text[: most * 4])
    return line if len(line) <= most else line[: most - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
