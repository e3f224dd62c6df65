"""What one pass of a model consumed, and what the core needs to know of its price."""

from __future__ import annotations

from typing import NamedTuple, Protocol

# Far above any real count, and small enough that no sum can overflow the ledger's integers.
MAX_TOKENS = 1_000_000_000
Counts = tuple[int, int, int, int, int, int, bool, bool]  # The fields of Usage, unnamed.
RATE_NAMES = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")


class Usage(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0  # Or any provider's only kind of write.
    cache_write_1h: int = 0
    searches: int = 0
    fast: bool = False  # Fast mode, or a priority tier.
    us: bool = False

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h


class Price(NamedTuple):
    cost: int  # At the user's own rates, if they gave any.
    list_cost: int  # As an app that keeps a total of its own counts it.
    known: bool


class PriceList(Protocol):
    """See `providers.prices.Prices`."""

    def price(self, model: str, usage: Counts, at_ms: int) -> Price: ...
    def amounts(self, model: str, usage: Counts, at_ms: int) -> tuple[int, int, bool]: ...
    def knows(self, model: str) -> bool: ...
    def canonical(self, model: str) -> str: ...
    def window(self, model: str) -> int: ...
    def longest(self, model: str) -> int: ...
    def cache_ms(self, model: str) -> int: ...


def count(value: object) -> int:
    """A token count. Null, negative and absurd values count as nothing."""
    if type(value) is str and value.isdecimal() and len(value) <= 10:  # A gateway may quote it.
        value = int(value)
    if (type(value) is int or type(value) is float) and 0 < value <= MAX_TOKENS:
        return int(value)
    return 0
