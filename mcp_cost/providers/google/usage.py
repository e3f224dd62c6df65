"""The Gemini API's `usageMetadata`, as kinds of token."""

from __future__ import annotations

from typing import Any

from mcp_cost.core.usage import Usage, count
from mcp_cost.fields import object_of, objects_of


def read_usage(raw: dict[str, Any]) -> Usage:
    """The prompt's count includes what was cached. The answer's leaves out thoughts."""
    read = count(raw.get("cachedContentTokenCount"))
    fresh = max(0, count(raw.get("promptTokenCount")) - read)
    return Usage(
        fresh + count(raw.get("toolUsePromptTokenCount")),
        count(raw.get("candidatesTokenCount")) + count(raw.get("thoughtsTokenCount")),
        read,
        fast="priority" in f"{raw.get('serviceTier')} {raw.get('trafficType')}".lower(),
    )


def read_response(response: dict[str, Any]) -> Usage:
    """A whole response, or a stream's last chunk, which also tells of its searches."""
    grounds = (object_of(one, "groundingMetadata") for one in objects_of(response, "candidates"))
    queries = [ground.get("webSearchQueries") for ground in grounds]
    searches = sum(len(each) for each in queries if isinstance(each, list))
    return read_usage(object_of(response, "usageMetadata"))._replace(searches=searches)
