"""The prompt cache's rules, shared by the replay and by a running session."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.clock import HOUR_MS, MINUTE_MS, SECOND_MS
from mcp_cost.core.usage import Usage
from mcp_cost.providers.prices import Prices

# The system prompt and tools: about this much outlives a pause or a compaction, because other
# sessions share it. A context no larger has nothing worth keeping warm.
SHARED_TOKENS = 20_000


class Lifetime(NamedTuple):
    name: str  # As Claude Code spells it.
    words: str
    lasts_ms: int
    refresh_after_ms: int  # Early enough for a large request to get there in time.

    def kept_ms(self, refreshes: int) -> int:
        """How long a pause the cache outlives."""
        return self.lasts_ms + refreshes * self.refresh_after_ms

    def refreshes_in(self, pause_ms: int) -> int:
        return pause_ms // self.refresh_after_ms

    def usage(self, like: Usage, read: int, written: int) -> Usage:
        """The same request with other cache counts, its writes having this lifetime."""
        hour = written if self.lasts_ms == HOUR_MS else 0
        return Usage(like.input, like.output, read, written - hour, hour, *like[5:])


FIVE_MINUTES = Lifetime("5m", "5-minute", 5 * MINUTE_MS, 270 * SECOND_MS)
ONE_HOUR = Lifetime("1h", "1-hour", HOUR_MS, 59 * MINUTE_MS)
LIFETIMES = {lifetime.name: lifetime for lifetime in (FIVE_MINUTES, ONE_HOUR)}


class Stakes(NamedTuple):
    refresh: int  # What one refresh costs.
    rewrite: int  # What the next request costs extra if the cache has expired.


def can_refresh(model: str) -> bool:
    """Claude Code gives Haiku 4.5 a thinking budget, so the API refuses a one-token answer."""
    return "haiku-4" not in model


def lifetime_of(usage: Usage) -> Lifetime | None:
    """A request that writes nothing does not show it."""
    return ONE_HOUR if usage.cache_write_1h else FIVE_MINUTES if usage.cache_write_5m else None


def cached(usage: Usage) -> int:
    """How many tokens a request left in the cache."""
    return usage.cache_read + usage.cache_write_5m + usage.cache_write_1h


def missed(usage: Usage, expected: int) -> bool:
    """Whether a request failed to read most of a cached conversation of that size."""
    shared = SHARED_TOKENS if expected > SHARED_TOKENS else 0
    return usage.cache_read - shared < (expected - shared) // 2


def expired(usage: Usage, lifetime: Lifetime, shared: int) -> Usage:
    """The same request, had only the shared start of its prompt still been in the cache."""
    read = min(usage.cache_read, shared)
    return lifetime.usage(usage, read, cached(usage) - read)


def stakes(prices: Prices, model: str, last: Usage, lifetime: Lifetime, at_ms: int) -> Stakes:
    """For a pause after the request `last`."""
    tokens = cached(last)
    shared = min(tokens, SHARED_TOKENS)
    ping = Usage(output=1, fast=last.fast, us=last.us)
    warm = prices.price(model, lifetime.usage(ping, tokens, 0), at_ms).cost
    cold = prices.price(model, lifetime.usage(ping, shared, tokens - shared), at_ms).cost
    return Stakes(warm, cold - warm)
