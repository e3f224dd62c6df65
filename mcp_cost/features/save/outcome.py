"""What the options have in fact saved and wasted."""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple

from mcp_cost.features.save import cache, history
from mcp_cost.features.save.history import PastRequest, Period, PeriodSpend
from mcp_cost.ledger.db import Db
from mcp_cost.providers.prices import Prices


class Refreshes:
    def __init__(self) -> None:
        self.count = self.cost = 0


class RefreshRecord:
    def __init__(self) -> None:
        self.useful = Refreshes()  # A warm read followed, which would have been a cold one.
        self.wasted = Refreshes()
        self.waiting = Refreshes()  # The pause goes on, and the cache is still warm.
        self.avoided = 0  # What the useful ones spared in rewrites.

    @property
    def count(self) -> int:
        return self.useful.count + self.wasted.count + self.waiting.count

    @property
    def net(self) -> int:
        return self.avoided - self.useful.cost - self.wasted.cost - self.waiting.cost


class Comparison(NamedTuple):
    since_ms: int  # When the first option was switched on.
    before: PeriodSpend
    after: PeriodSpend


def refreshes(db: Db, prices: Prices, period: Period, now_ms: int) -> RefreshRecord:
    record = RefreshRecord()
    for session in history.refreshed_sessions(db, period):
        for conversation in history.conversations(
            db, prices, period._replace(session=session), now_ms
        ):
            for call, following in zip_longest(conversation.calls, conversation.calls[1:]):
                if call.counts and call.pause.refreshes:
                    _judge(record, prices, call, following, now_ms)
    return record


def comparison(db: Db, period: Period, since_ms: int) -> Comparison:
    before = period._replace(until_ms=min(period.until_ms, since_ms))
    after = period._replace(since_ms=max(period.since_ms, since_ms))
    return Comparison(since_ms, history.spend(db, before), history.spend(db, after))


def _judge(
    record: RefreshRecord,
    prices: Prices,
    call: PastRequest,
    following: PastRequest | None,
    now_ms: int,
) -> None:
    made, lasts_ms = call.pause.refreshes, call.lifetime.lasts_ms
    if following is None:
        is_open = call.at_ms + call.pause.lasted_ms >= now_ms
        kind = record.waiting if is_open and now_ms < made[-1].at_ms + lasts_ms else record.wasted
    elif call.pause.lasted_ms <= lasts_ms or cache.missed(
        following.usage, cache.cached(call.usage)
    ):
        kind = record.wasted
    else:
        kind = record.useful
        cold = cache.expired(following.usage, following.lifetime, call.shared)
        record.avoided += prices.price(following.model, cold, following.at_ms).cost - following.cost
    kind.count += len(made)
    kind.cost += sum(refresh.cost for refresh in made)
