"""What one pass of a model consumed."""

from __future__ import annotations

from mcp_cost.hints import Any, NamedTuple

# Far above any real count, and small enough that no sum can overflow the ledger's integers.
MAX_TOKENS = 1_000_000_000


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
    if (type(value) is int or type(value) is float) and 0 < value <= MAX_TOKENS:
        return int(value)
    return 0


def read_usage(raw: dict[str, Any]) -> Usage:
    """Read the API's `usage` object, or the relay's, which has the cache split at the top."""
    get = raw.get
    split = get("cache_creation")
    if not isinstance(split, dict):
        split = raw
    server_tools = get("server_tool_use")
    counts = [
        n if type(n) is int and 0 <= n <= MAX_TOKENS else count(n)  # A call for each is slow.
        for n in (
            get("input_tokens"),
            get("output_tokens"),
            get("cache_read_input_tokens"),
            split.get("ephemeral_5m_input_tokens", 0),
            split.get("ephemeral_1h_input_tokens", 0),
            server_tools.get("web_search_requests") if isinstance(server_tools, dict) else 0,
            get("cache_creation_input_tokens"),
        )
    ]
    unsplit = counts.pop() - counts[4]
    if unsplit > counts[3]:
        counts[3] = unsplit
    return tuple.__new__(Usage, (*counts, get("speed") == "fast", get("inference_geo") == "us"))
