"""Split a charge's cost by kind of token."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.core.usage import Usage
from mcp_cost.ledger.charges import Charge
from mcp_cost.providers.prices import SEARCH_FEE, Prices

# Claude's rates change only on a new day, or where a prompt passes a multiple of this.
_TIER_TOKENS = 50_000


class Kinds(NamedTuple):
    """Microcents, not yet rounded."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write_5m: float = 0
    cache_write_1h: float = 0
    web_search: float = 0
    unitemised: float = 0
    read_rate: float = 0  # What one token from the cache would have cost this request.


NAMES = Kinds._fields[:-1]


def of(charge: Charge, prices: Prices) -> Kinds:
    """The cost is the ledger's. The prices in use now give only its proportions."""
    prompt = charge.input + charge.cache_read + charge.cache_write_5m + charge.cache_write_1h
    rate = rates(prices, charge.model, charge.at_ms // DAY_MS, -(-prompt // _TIER_TOKENS) or 1)
    fresh, output = charge.input * rate.input, charge.output * rate.output
    read = charge.cache_read * rate.cache_read
    short = charge.cache_write_5m * rate.cache_write_5m
    hour = charge.cache_write_1h * rate.cache_write_1h
    fees = charge.searches and min(charge.cost, charge.searches * SEARCH_FEE)
    listed = fresh + output + read + short + hour
    if not listed:
        return Kinds(web_search=fees, unitemised=charge.cost - fees)
    k = (charge.cost - fees) / listed
    return Kinds(fresh * k, output * k, read * k, short * k, hour * k, fees, 0, rate.cache_read * k)


@lru_cache(maxsize=4096)
def rates(prices: Prices, model: str, day: int, tier: int) -> Kinds:
    """What one token of each kind costs."""
    size = tier * _TIER_TOKENS

    def rate(usage: Usage) -> float:
        return prices.price(model, usage, day * DAY_MS).cost / size

    fresh = rate(Usage(input=size))
    return Kinds(
        input=fresh,
        output=rate(Usage(input=size, output=size)) - fresh,
        cache_read=rate(Usage(cache_read=size)),
        cache_write_5m=rate(Usage(cache_write_5m=size)),
        cache_write_1h=rate(Usage(cache_write_1h=size)),
    )
