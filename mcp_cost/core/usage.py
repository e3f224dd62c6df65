"""What one pass of a model consumed."""

from __future__ import annotations

from typing import NamedTuple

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
