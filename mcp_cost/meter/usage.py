"""What one pass of a model consumed."""

from __future__ import annotations

from mcp_cost.hints import Any, NamedTuple

# Far above any real count, and small enough that no sum can overflow the ledger's integers.
MAX_TOKENS = 1_000_000_000
Counts = tuple[int, int, int, int, int, int, bool, bool]  # The fields of Usage, unnamed.


class Usage(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    searches: int = 0
    fast: bool = False
    us: bool = False

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h


def count(value: object) -> int:
    """A token count. Null, negative and absurd values count as nothing."""
    if type(value) is str and value.isdecimal() and len(value) <= 10:  # A gateway may quote it.
        value = int(value)
    if (type(value) is int or type(value) is float) and 0 < value <= MAX_TOKENS:
        return int(value)
    return 0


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
    fast, us = get("speed") == "fast", get("inference_geo") == "us"
    return fresh, output, read, max(short, written - hour), hour, searches, fast, us
