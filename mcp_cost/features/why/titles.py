"""A session's title, read from its transcript each time. It is text, so it is never stored."""

from __future__ import annotations

import os
from collections.abc import Iterable

from mcp_cost.apps.claude_code.history import transcripts


def of(session: str, paths: Iterable[str]) -> str:
    own = (path for path in paths if os.path.basename(path) == f"{session}.jsonl")
    return next(filter(None, map(transcripts.title, own)), "")
