"""What a hook's payload leaves out, from the end of the thread's rollout file."""

from __future__ import annotations

import json
import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from mcp_cost.core.estimate import tokens_in
from mcp_cost.core.usage import count
from mcp_cost.fields import object_of, text_of

_PICTURE = re.compile(rb'"data:image/[^"]*"')
_PICTURE_TOKENS = 10_000  # At its original size. Its bytes say nothing of its cost.
_ITEM = b'"type":"response_item"'


class Latest(NamedTuple):
    tier: str | None = None  # None if the file does not tell, as with `--ephemeral`.
    provider: str = ""
    reviewed: bool = False  # A model answers its requests for approval.
    added: int = 0  # The tokens that have joined the conversation since its last response,
    afresh: bool = False  # which are all of it, in a new thread or after compaction.
    window: int | None = None
    rate_limits: dict[str, Any] | None = None  # None until a response has been written down.
    answered: bool = False  # That response was in this turn.


def read(path: str) -> Latest:
    """The file is searched backwards and never loaded, as it can run to gigabytes."""
    try:
        with open(path, "rb") as file:
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return Latest()
    with text:
        settings = object_of(_last(text, "thread_settings_applied")[1], "thread_settings")
        began, turn = _last(text, "task_started")
        counts = list(islice(_backwards(text, "token_count"), 3))
        limits = [object_of(payload, "rate_limits") for _, payload in counts]
        # After compaction, say, a count is written with no word of the plan.
        telling = [one for one in limits if one.get("primary") or one.get("plan_type")]
        added, afresh = _added(text)
        return Latest(
            tier=text_of(settings, "service_tier") if settings else None,
            provider=text_of(settings, "model_provider_id"),
            reviewed=text_of(settings, "approvals_reviewer") not in ("", "user"),
            added=added,
            afresh=afresh,
            window=count(turn.get("model_context_window")) or None,
            rate_limits=next(iter(telling or limits), None),
            answered=bool(counts) and counts[0][0] > began,
        )


def _added(text: mmap.mmap) -> tuple[int, bool]:
    start, tokens = _last(text, "token_usage_record")[0], 0
    afresh = not start
    if (compacted := text.rfind(b'"type":"compacted"', start)) >= 0:
        start, afresh = text.rfind(b"\n", 0, compacted) + 1, True
    text.seek(start)
    for line in iter(text.readline, b""):
        if _ITEM in line[:200] or b'"type":"compacted"' in line[:200]:
            words, pictures = _PICTURE.subn(b"", line)
            tokens += tokens_in(len(words)) + pictures * _PICTURE_TOKENS
    return tokens, afresh


def _last(text: mmap.mmap, kind: str) -> tuple[int, dict[str, Any]]:
    return next(_backwards(text, kind), (0, {}))


def _backwards(text: mmap.mmap, kind: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each such line's place and payload. In a tool's output the quotes would be escaped."""
    end = text.rfind(b"\n") + 1
    while (found := text.rfind(f'"type":"{kind}"'.encode(), 0, end)) >= 0:
        end = text.rfind(b"\n", 0, found) + 1
        with suppress(ValueError, AttributeError):
            line = json.loads(text[end : text.find(b"\n", found)])
            payload = object_of(line, "payload")
            if kind in (line.get("type"), payload.get("type")):
                yield end, payload
