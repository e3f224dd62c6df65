"""Price a request by model and date."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from mcp_cost.hints import Any, NamedTuple
from mcp_cost.meter.usage import Counts, Usage
from mcp_cost.money import USD, microcents

SHIPPED = os.path.join(os.path.dirname(__file__), "prices.json")
RATE_NAMES = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
SEARCH_FEE = USD // 100
# What a cache rate is taken to be, as a multiple of input, where none is stated.
CACHE_MULTIPLES = {"cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2}
# A span of the table in integers, so that one division is the only rounding: when it starts, its
# rates in microcents, its long-prompt threshold and rates, and its two multipliers in percent.
_Card = tuple[int, list[int], int, list[int], int, int]
_SCALE = 1_000_000 * 100 * 100


class Price(NamedTuple):
    cost: int  # At the user's own rates, if they gave any.
    list_cost: int  # As Claude Code totals it, which is what its total is compared with.
    known: bool


def canonical(model: str) -> str:
    """`opus-4-1` for any spelling of it: dated, Bedrock, Vertex, `[1m]`, behind a gateway prefix.

    The match is exact after that. A prefix match would price `opus-4-10` as `opus-4-1`.
    """
    name = model.lower()
    if "claude-" not in name:
        return name
    name = name.rpartition("claude-")[2].partition("[")[0].partition("@")[0].replace(".", "-")
    name = re.sub(r"(-latest|-\d{8})?(-v\d+(:\w+)*)?$", "", name, count=1)
    name = re.sub(r"^([\d-]+)-([a-z]+)$", r"\2-\1", name)  # Claude 3 put the version first.
    return name.removesuffix("-0")


def load_table(refreshed_path: str | None = None) -> dict[str, Any]:
    """The shipped table, under the one that `prices refresh` saved if that is newer."""
    with open(SHIPPED, encoding="utf-8") as file:
        table: dict[str, Any] = json.load(file)
    if refreshed_path and os.path.exists(refreshed_path):
        try:
            with open(refreshed_path, encoding="utf-8") as file:
                fresh = json.load(file)
            if fresh["as_of"] >= table["as_of"]:
                for first, *later in fresh["models"].values():
                    for span in (first, *later):
                        _cost(_card(span), Usage(input=1))
                return {**fresh, "models": {**table["models"], **fresh["models"]}}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            pass  # A damaged download must not stop the meter; `doctor` shows the age in use.
    return table


class Prices:
    """A price table and the user's overrides."""

    def __init__(
        self, table: Mapping[str, Any], overrides: Mapping[str, Mapping[str, float]] | None = None
    ) -> None:
        self.table = table
        self.overrides = {canonical(name): rates for name, rates in (overrides or {}).items()}
        self._models: dict[str, tuple[list[_Card], _Card | None, bool]] = {}

    def price(self, model: str, usage: Counts, at_ms: int) -> Price:
        return Price(*self.amounts(model, usage, at_ms))

    def amounts(self, model: str, usage: Counts, at_ms: int) -> tuple[int, int, bool]:
        """The fields of Price, unnamed, for a scan."""
        cards, own, known = self._models.get(model) or self._find(model)
        for card in cards:
            if card[0] <= at_ms:
                break
        listed = _cost(card, usage)
        return _cost(own, usage) if own else listed, listed, known

    def knows(self, model: str) -> bool:
        return (self._models.get(model) or self._find(model))[2]

    def window(self, model: str) -> int:
        """The context window Claude Code gives the model, in tokens."""
        if "[1m]" in model.lower():
            return 1_000_000
        entry = self.table["models"].get(canonical(model))
        return int(entry[-1]["window"]) if entry else 200_000

    def _find(self, model: str) -> tuple[list[_Card], _Card | None, bool]:
        """A model's list prices, newest first; the user's own; and whether either is its own."""
        name, models = canonical(model), self.table["models"]
        # Claude Code prices a model it does not know as its default, so the totals agree.
        spans = models.get(name) or models[self.table["default"]]
        given = self.overrides.get(name)
        own = _card({**spans[-1], "rates": full_rates(given), "tier": None}) if given else None
        self._models[model] = ([_card(s) for s in spans[::-1]], own, name in models or bool(own))
        return self._models[model]


def full_rates(given: Mapping[str, float]) -> list[float]:
    """All five rates, in the order of RATE_NAMES."""
    return [
        given[name] if name in given else round(given["input"] * CACHE_MULTIPLES[name], 8)
        for name in RATE_NAMES
    ]


def mark_ups(overrides: Mapping[str, Mapping[str, float]]) -> dict[str, Mapping[str, float]]:
    """The overrides in which no rate is below the list's."""
    prices = Prices(load_table(), overrides)
    probes = [Usage._make(10**6 * (name == one) for one in Usage._fields) for name in RATE_NAMES]
    return {
        model: rates
        for model, rates in overrides.items()
        if all(own >= listed for own, listed, _ in (prices.price(model, u, 2**62) for u in probes))
    }


def span_at(spans: list[dict[str, Any]], at_ms: int) -> dict[str, Any]:
    for span in spans[:0:-1]:
        if span["from_ms"] <= at_ms:
            return span
    return spans[0]


def _card(span: Mapping[str, Any]) -> _Card:
    tier = span.get("tier") or {"above": 2**62, "rates": span["rates"]}
    base, upper = ([microcents(rate) for rate in one["rates"]] for one in (span, tier))
    return (
        span["from_ms"],
        base,
        tier["above"],
        upper,
        round(span["fast"] * 100),
        round(span["us"] * 100),
    )


def _cost(card: _Card, usage: Counts) -> int:
    _, base, above, upper, fast_percent, us_percent = card
    fresh, output, read, short, hour, searches, fast, us = usage
    rates = upper if fresh + read + short + hour > above else base
    exact = (
        fresh * rates[0] + output * rates[1] + read * rates[2] + short * rates[3] + hour * rates[4]
    )
    exact *= (fast_percent if fast else 100) * (us_percent if us else 100)
    return (exact + _SCALE // 2) // _SCALE + searches * SEARCH_FEE
