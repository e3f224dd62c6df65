"""What every row of every report holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core.usage import Usage
from mcp_cost.features.reports.queries import UNITEMISED, Cell, Rewrite
from mcp_cost.money import dollars
from mcp_cost.providers.prices import Prices

_SUMMED = (
    *("requests", "input", "output", "cache_read", "cache_write_5m", "cache_write_1h"),
    *("cost", "rewrite_cost"),
)


class Figures:
    def __init__(self) -> None:
        self.requests = self.input = self.output = 0
        self.cache_read = self.cache_write_5m = self.cache_write_1h = 0
        self.cost = self.rewrite_cost = 0
        self.first_ms, self.last_ms = FOREVER_MS, 0
        self.models: dict[str, int] = {}  # Cost by model.

    def add(self, cell: Cell) -> None:
        self.requests += cell.requests
        self.input += cell.input
        self.output += cell.output
        self.cache_read += cell.cache_read
        self.cache_write_5m += cell.cache_write_5m
        self.cache_write_1h += cell.cache_write_1h
        self.cost += cell.cost
        self.first_ms = min(self.first_ms, cell.first_ms)
        self.last_ms = max(self.last_ms, cell.last_ms)
        model = cell.model or UNITEMISED
        self.models[model] = self.models.get(model, 0) + cell.cost

    def less(self, parts: Sequence[Figures]) -> Figures:
        """What the parts leave of these counts and costs."""
        rest = Figures()
        for name in _SUMMED:
            setattr(rest, name, getattr(self, name) - sum(getattr(p, name) for p in parts))
        rest.models = {UNITEMISED: self.unitemised - sum(part.unitemised for part in parts)}
        return rest

    @property
    def unitemised(self) -> int:
        return self.models.get(UNITEMISED, 0)

    @property
    def costliest_models(self) -> list[tuple[str, int]]:
        return sorted(self.models.items(), key=lambda entry: -entry[1])

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def hit_rate(self) -> float | None:
        """The share of prompt tokens that were read from the cache."""
        prompt = self.input + self.cache_read + self.cache_write
        return self.cache_read / prompt if prompt else None

    def to_json(self) -> dict[str, Any]:
        return {
            "requests": self.requests,
            "input": self.input,
            "output": self.output,
            "cache_read": self.cache_read,
            "cache_write_5m": self.cache_write_5m,
            "cache_write_1h": self.cache_write_1h,
            "usd": dollars(self.cost),
            "unitemised_usd": dollars(self.unitemised),
            "cache_hit_rate": None if self.hit_rate is None else round(self.hit_rate, 4),
            "cache_rewrite_usd": dollars(self.rewrite_cost),
        }


def rewrite_cost(write: Rewrite, prices: Prices) -> int:
    """What it cost to write again, rather than read, tokens that the loop had already cached."""
    usage = Usage(*write.usage)
    again = min(usage.cache_write, write.cached_before - usage.cache_read)
    # A prompt that shrank was compacted or rewound, so what it wrote is new.
    if not again or usage.prompt < write.cached_before:
        return 0
    hourly = again * usage.cache_write_1h // usage.cache_write
    warm = usage._replace(
        cache_read=usage.cache_read + again,
        cache_write_5m=usage.cache_write_5m - (again - hourly),
        cache_write_1h=usage.cache_write_1h - hourly,
    )
    paid, if_warm = (prices.price(write.model, u, write.at_ms).cost for u in (usage, warm))
    return max(0, paid - if_warm)
