"""A session's title, read from its transcript each time. It is text, so it is never stored."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mcp_cost.apps.claude_code.history.records import recover
from mcp_cost.fields import object_of, text_of
from mcp_cost.text import printable

# Claude Code repeats a title as the file grows, so one is near the end.
_REACH_BYTES = 2**18
_TITLES = (("custom-title", "customTitle"), ("ai-title", "aiTitle"), ("summary", "summary"))


def of(session: str, paths: Iterable[str]) -> str:
    """The name that the user gave it, else the one Claude Code did, else its first prompt."""
    for path in paths:
        if os.path.basename(path) == f"{session}.jsonl" and os.path.isfile(path):
            try:
                return printable(" ".join(_read(path).split()), 60)
            except OSError:
                continue
    return ""


def _read(path: str) -> str:
    with open(path, "rb") as file:
        head = file.read(_REACH_BYTES).split(b"\n")
        file.seek(max(0, os.fstat(file.fileno()).st_size - _REACH_BYTES))
        lines = [*head, *file.read(_REACH_BYTES).split(b"\n")]
    for kind, field in _TITLES:
        for record in _records(reversed(lines), kind):
            if title := text_of(record, field):
                return title
    for record in islice(_records(head, "user"), 50):
        content = object_of(record, "message").get("content")
        blocks = content if isinstance(content, list) else [{"text": content}]
        text = " ".join(text_of(block, "text") for block in blocks if isinstance(block, dict))
        if text.strip() and not text.startswith("<") and not record.get("isMeta"):
            return text
    return ""


def _records(lines: Iterable[bytes], kind: str) -> Iterator[dict[str, Any]]:
    mark = f'"{kind}"'.encode()
    return (r for line in lines if mark in line for r in recover(line) if r.get("type") == kind)
