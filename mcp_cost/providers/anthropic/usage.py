"""The Messages API's `usage`, as kinds of token."""

from __future__ import annotations

from typing import Any

from mcp_cost.core.usage import MAX_TOKENS, Counts, Usage, count


def read_usage(raw: dict[str, Any]) -> Usage:
    return Usage(*read_counts(raw))


def read_counts(raw: dict[str, Any]) -> Counts:
    """Read the API's `usage` object, or the relay's, which has the cache split at the top."""
    get = raw.get
    split, tools = get("cache_creation"), get("server_tool_use")
    if type(split) is not dict:
        split = raw
    given: tuple[Any, ...] = (
        get("input_tokens", 0),
        get("output_tokens", 0),
        get("cache_read_input_tokens", 0),
        get("cache_creation_input_tokens", 0),
        split.get("ephemeral_5m_input_tokens", 0),
        split.get("ephemeral_1h_input_tokens", 0),
        tools.get("web_search_requests", 0) if type(tools) is dict else 0,
    )
    fresh, output, read, written, short, hour, searches = given
    try:  # One test for all seven: only whole numbers can be or-ed, and a negative one shows.
        sound = 0 <= fresh | output | read | written | short | hour | searches <= MAX_TOKENS
    except TypeError:
        sound = False
    if not sound:
        fresh, output, read, written, short, hour, searches = map(count, given)
    speed, place = get("speed"), get("inference_geo")
    return counts(fresh, output, read, written, short, hour, searches, speed, place)


def counts(
    fresh: int, output: int, read: int, written: int, short: int, hour: int, searches: int,
    speed: object, place: object,
) -> Counts:  # fmt: skip
    """From the fields of `usage`. A write whose lifetime is not given is the short kind."""
    if written - hour > short:
        short = written - hour
    return fresh, output, read, short, hour, searches, speed == "fast", place == "us"
