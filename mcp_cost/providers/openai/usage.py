"""The `usage` of the Responses and Chat Completions APIs, as kinds of token."""

from __future__ import annotations

from typing import Any

from mcp_cost.core.usage import Usage, count
from mcp_cost.fields import object_of, objects_of

_FAST_TIERS = ("priority", "fast", "ultrafast")


def read_usage(raw: dict[str, Any], tier: object = None) -> Usage:
    """Either API's shape, or one with the details at the top. `tier` is the `service_tier`.

    The prompt's count includes what was cached, and the answer's includes reasoning.
    """
    details = object_of(raw, "input_tokens_details") or object_of(raw, "prompt_tokens_details")
    prompt = count(raw.get("input_tokens") or raw.get("prompt_tokens"))
    read = count(details.get("cached_tokens") or raw.get("cached_input_tokens"))
    written = count(details.get("cache_write_tokens") or raw.get("cache_write_input_tokens"))
    output = count(raw.get("output_tokens") or raw.get("completion_tokens"))
    return Usage(max(0, prompt - read - written), output, read, written, fast=tier in _FAST_TIERS)


def read_response(response: dict[str, Any]) -> Usage:
    """A whole response or completion, which also tells of its tier and its searches."""
    usage = read_usage(object_of(response, "usage"), response.get("service_tier"))
    calls = [
        item for item in objects_of(response, "output") if item.get("type") == "web_search_call"
    ]
    kinds = [object_of(call, "action").get("type", "search") for call in calls]
    return usage._replace(searches=kinds.count("search"))
