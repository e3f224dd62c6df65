"""What a loop's next request carries. Hooks are given only its text; its chat has the rest."""

from __future__ import annotations

import contextlib
import glob
import json
import mmap
import os
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mcp_cost.core.estimate import tokens_in
from mcp_cost.fields import object_of, objects_of

Record = dict[str, Any]
_LONGEST_TASK_S = 600  # Gemini CLI's own limit for a subagent.
_MEDIA_TOKENS = 30_000  # A long PDF. A picture takes far fewer.


def of_subagents(main_chat: str, session: str, brief: str) -> list[str]:
    """The chats of the subagents at work that were given this brief, latest first."""
    pattern = os.path.join(glob.escape(os.path.join(os.path.dirname(main_chat), session)), "*")
    found = []
    for path in glob.glob(pattern):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            written = os.fstat(file.fileno()).st_mtime
            if time.time() - written < _LONGEST_TASK_S:
                parts = objects_of(json.loads(b"".join(islice(file, 1, 2))), "content")
                if parts and brief.startswith("".join(str(p.get("text", "")) for p in parts)):
                    found.append((written, path))
    return [path for _, path in sorted(found, reverse=True)]


def last_round(path: str) -> tuple[Record, list[Record]]:
    """The model's last message, which is empty before its first, and the messages since."""
    since: list[Record] = []
    with contextlib.suppress(OSError, ValueError):
        for record in _backwards(path):
            if record.get("type") == "gemini" and (record.get("tokens") or "toolCalls" in record):
                return record, since
            if record.get("type") in ("user", "info"):
                since.insert(0, record)
    return {}, since


def tokens_of(part: Record) -> int:
    """A part of a message may be text, a file, or a tool's result with files in it."""
    result = object_of(part, "functionResponse")
    files = len(objects_of(result, "parts")) + ("inlineData" in part)
    text = json.dumps(result.get("response") or part.get("text", ""), ensure_ascii=False)
    return files * _MEDIA_TOKENS + tokens_in(len(text.encode("utf-8", "replace")))


def _backwards(path: str) -> Iterator[Record]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n")
        while end > 0:
            start = data.rfind(b"\n", 0, end)
            if isinstance(record := json.loads(data[start + 1 : end]), dict):
                yield record
            end = start
