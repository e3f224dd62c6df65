"""What a conversation would have cost with other options, request by request.

The same requests are taken to follow, at the same times. Whatever the options do not explain, such
as a cache miss in the middle of work, stays as it happened.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from mcp_cost.core.usage import Usage
from mcp_cost.features.save import cache
from mcp_cost.features.save.cache import SHARED_TOKENS, Lifetime
from mcp_cost.features.save.habits import Habits
from mcp_cost.features.save.history import PastConversation, PastRequest
from mcp_cost.providers.prices import Prices

# From 32 published compactions. The next prompt was a median 9,600 tokens above the session's
# first. The summary was about 3,000 tokens, and the model also writes an analysis that is dropped.
CARRIED_TOKENS = 10_000
SUMMARY_TOKENS = 5_000


class Options(NamedTuple):
    lifetime: Lifetime | None = None  # None: each request keeps the one it had.
    habits: Mapping[str, Habits] | None = None  # By lifetime. None: no refreshes.
    compact_at: int | None = None


class Repricing:
    """What the requests of the period come to under one set of options."""

    def __init__(self, options: Options, prices: Prices) -> None:
        self.options, self.prices = options, prices
        self.cost = 0
        self.refreshes = self.refresh_cost = 0
        self.compactions = self.compaction_cost = 0

    def add(self, conversation: PastConversation) -> None:
        fresh_start = conversation.opening + CARRIED_TOKENS
        before: PastRequest | None = None
        sent = Usage()  # The request before, as replayed.
        kept_ms = 0
        for call in conversation.calls:
            lifetime = self.options.lifetime or call.lifetime
            usage = call.usage
            if before:
                usage = _with_cache_kept(call, before, kept_ms)
                usage = _without(usage, _forgotten(call, before, sent, fresh_start))
            if self._is_due(usage.prompt, fresh_start):
                usage = self._compact(call, usage, fresh_start)
            if lifetime != call.lifetime or usage is not call.usage:
                usage = lifetime.usage(usage, usage.cache_read, usage.cache_write)
            self.cost += self._price(call, usage)
            kept_ms = lifetime.kept_ms(self._refresh(call, usage, lifetime))
            before, sent = call, usage

    def _is_due(self, prompt: int, fresh_start: int) -> bool:
        point = self.options.compact_at
        return point is not None and fresh_start < point <= prompt

    def _compact(self, call: PastRequest, usage: Usage, fresh_start: int) -> Usage:
        """Pay for a summary, and return the request that follows it."""
        asking = Usage(output=SUMMARY_TOKENS, fast=usage.fast, us=usage.us)
        # Claude Code caches a summary's prompt for five minutes, whatever the session's lifetime.
        unread = usage.prompt - usage.cache_read
        summary = self._price(call, cache.FIVE_MINUTES.usage(asking, usage.cache_read, unread))
        shared = min(SHARED_TOKENS, usage.cache_read, fresh_start - CARRIED_TOKENS)
        after = usage._replace(
            input=0, cache_read=shared, cache_write_5m=fresh_start - shared, cache_write_1h=0
        )
        self.cost += summary
        self.compactions += call.counts
        self.compaction_cost += summary
        return after

    def _refresh(self, call: PastRequest, usage: Usage, lifetime: Lifetime) -> int:
        """Pay for the refreshes in the pause after a request, and return their number."""
        due = lifetime.refreshes_in(call.pause.lasted_ms)
        if not due or self.options.habits is None or not cache.can_refresh(call.model):
            return 0
        stakes = cache.stakes(self.prices, call.model, usage, lifetime, call.at_ms)
        made = min(due, self.options.habits[lifetime.name].refreshes_worth(stakes))
        if call.counts:
            self.refreshes += made
            self.refresh_cost += made * stakes.refresh
            self.cost += made * stakes.refresh
        return made

    def _price(self, call: PastRequest, usage: Usage) -> int:
        if not call.counts:
            return 0
        if usage is call.usage:
            return call.cost
        return self.prices.amounts(call.model, usage, call.at_ms)[0]


def _with_cache_kept(call: PastRequest, before: PastRequest, kept_ms: int) -> Usage:
    """The request, had the cache been kept for that long after the one before."""
    usage, pause = call.usage, before.pause
    lapsed = pause.lasted_ms > before.lifetime.kept_ms(len(pause.refreshes))
    if lapsed == (pause.lasted_ms > kept_ms):
        return usage
    if not lapsed:
        return cache.expired(usage, call.lifetime, call.shared)
    if not pause.resumed:
        return usage
    read = max(usage.cache_read, min(cache.cached(before.usage), cache.cached(usage)))
    return call.lifetime.usage(usage, read, cache.cached(usage) - read)


def _forgotten(call: PastRequest, before: PastRequest, sent: Usage, fresh_start: int) -> int:
    """How many of a prompt's tokens the replay's own compactions have removed."""
    was, now = before.usage.prompt, call.usage.prompt
    gone = was - sent.prompt
    if gone and now < was:  # It shrank by itself, and so did the part that is gone.
        return max(0, min(gone * now // was, now - fresh_start))
    return gone


def _without(usage: Usage, tokens: int) -> Usage:
    """The oldest messages go, and the shared start of the prompt stays."""
    if not tokens:
        return usage
    read = min(tokens, max(0, usage.cache_read - SHARED_TOKENS))
    written = min(tokens - read, usage.cache_write)
    fresh = min(tokens - read - written, usage.input)
    read = tokens - written - fresh
    left = usage._replace(input=usage.input - fresh)
    return cache.FIVE_MINUTES.usage(left, usage.cache_read - read, usage.cache_write - written)
