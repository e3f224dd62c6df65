"""Price a request by model and date."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.apps.claude_code.contract import Contract
from mcp_cost.core.usage import Counts, Usage
from mcp_cost.money import USD, microcents

SHIPPED = os.path.join(os.path.dirname(__file__), "prices.json")
RATE_NAMES = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
SEARCH_FEE = USD // 100
# What a cache rate is taken to be, as a multiple of input, where none is stated.
CACHE_MULTIPLES = {"cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2}
# Bedrock and Vertex charge this for a regional endpoint, on models from this version on.
REGIONAL_MULTIPLE, REGIONAL_FROM_VERSION = 1.1, (4, 5)
_REGIONAL = r"(^|[/:])(?!global)[a-z-]+\.anthropic\.claude-|/locations/(?!global/)[^/]+/publishers/"
_PROVIDERS_OWN = r"([a-z-]+\.)?(anthropic\.)?claude-[\w.:@-]+"
# A span of the table in integers, so that one division is the only rounding: when it starts, its
# rates in microcents, its long-prompt threshold and rates, its two multipliers in percent, and
# the fee for a search.
_Card = tuple[int, list[int], int, list[int], int, int, int]
# Cards, newest first: ours; each that Claude Code may have gone by, if they differ from ours; and
# whether ours are the model's own.
_Found = tuple[list[_Card], list[list[_Card]], bool]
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
                        _cost([_card(span)], Usage(input=1), 0)
                return {**fresh, "models": {**table["models"], **fresh["models"]}}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            pass  # A damaged download must not stop the meter; `doctor` shows the age in use.
    return table


class Prices:
    """A price table, under the organisation's contract, under the user's own rates."""

    def __init__(
        self,
        table: Mapping[str, Any],
        overrides: Mapping[str, Mapping[str, float]] | None = None,
        contract: Contract | None = None,
    ) -> None:
        self.table, self.contract = table, contract or Contract()
        self.overrides = {canonical(name): rates for name, rates in (overrides or {}).items()}
        self._found: dict[object, _Found] = {}

    def price(self, model: str, usage: Counts, at_ms: int, requested: str = "") -> Price:
        """`requested` is the model that was asked for, if the answer named another."""
        return Price(*self.amounts(model, usage, at_ms, requested))

    def amounts(
        self, model: str, usage: Counts, at_ms: int, requested: str = ""
    ) -> tuple[int, int, bool]:
        """The fields of Price, unnamed, for a scan."""
        key = (model, requested) if requested else model
        found = self._found.get(key) or self._found.setdefault(key, self._find(model, requested))
        ours, theirs, known = found
        cost = _cost(ours, usage, at_ms)
        return cost, max(_cost(cards, usage, at_ms) for cards in theirs) if theirs else cost, known

    def knows(self, model: str) -> bool:
        return self.amounts(model, Usage(), 0)[2]

    def spans(self, model: str, requested: str = "") -> list[dict[str, Any]]:
        """The model's prices as we count them, oldest first, in the table's form."""
        if given := self.overrides.get(canonical(model)):
            own = {"from_ms": 0, "rates": full_rates(given), "tier": None}
            return [{**self._listed(model)[-1], **own}]
        if self.contract.source:
            return self._contracted(requested if self._row(requested) else model)
        regional = _is_regional(requested) or _is_regional(model)
        if regional and version_of(canonical(model)) >= REGIONAL_FROM_VERSION:
            return [
                {**_times(s, REGIONAL_MULTIPLE), "us": 1, "fee": 1} for s in self._listed(model)
            ]
        return self._listed(model)

    def window(self, model: str) -> int:
        """The context window Claude Code gives the model, in tokens."""
        if "[1m]" in model.lower():
            return 1_000_000
        entry = self.table["models"].get(canonical(model))
        return int(entry[-1]["window"]) if entry else 200_000

    def _find(self, model: str, requested: str) -> _Found:
        # Claude Code goes by the model it asked for. Too high a figure here loses a side call at
        # worst, and too low a one counts spend twice.
        names = [requested] if self._row(requested) else [model, requested or model]
        ours, *theirs = (
            [_card(span) for span in spans[::-1]]
            for spans in (self.spans(model, requested), *map(self._contracted, names))
        )
        name = canonical(model)
        known = name in self.table["models"] or name in self.overrides
        known = known or bool(self._row(requested) or self._row(model))
        return ours, [] if all(cards == ours for cards in theirs) else theirs, known

    def _listed(self, model: str) -> list[dict[str, Any]]:
        """Claude Code prices a model it does not know as its default, so the totals agree."""
        models = self.table["models"]
        guess = [{**span, "fast": 1} for span in models[self.table["default"]]]
        return list(models.get(canonical(model)) or guess)

    def _contracted(self, model: str) -> list[dict[str, Any]]:
        """A row is charged as written, with no surcharge. The multiplier is on everything."""
        row = self._row(model)
        spans = [{"from_ms": 0, "fast": 1, "us": 1, **row}] if row else self._listed(model)
        return [_times(span, self.contract.multiplier) for span in spans]

    def _row(self, model: str) -> dict[str, Any] | None:
        """The row of that very name, else the first for that model that is no gateway's name."""
        rows, exact, name = self.contract.rows, model.lower().partition("[")[0], canonical(model)
        if exact in rows or name not in self.table["models"]:
            return rows.get(exact)
        covers = (n for n in rows if canonical(n) == name and re.fullmatch(_PROVIDERS_OWN, n))
        return rows.get(next(covers, ""))


def version_of(name: str) -> tuple[int, ...]:
    return tuple(int(n) for n in re.findall(r"\d+", name))


def _is_regional(model: str) -> bool:
    return bool(re.search(_REGIONAL, model.lower()))


def _times(span: Mapping[str, Any], multiple: float) -> dict[str, Any]:
    def scaled(part: Mapping[str, Any]) -> dict[str, Any]:
        return {**part, "rates": [round(rate * multiple, 8) for rate in part["rates"]]}

    tier = span.get("tier")
    return {**scaled(span), "tier": tier and scaled(tier), "fee": multiple}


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
        round(span.get("fee", 1) * SEARCH_FEE),
    )


def _cost(cards: list[_Card], usage: Counts, at_ms: int) -> int:
    for card in cards:
        if card[0] <= at_ms:
            break
    _, base, above, upper, fast_percent, us_percent, search_fee = card
    fresh, output, read, short, hour, searches, fast, us = usage
    rates = upper if fresh + read + short + hour > above else base
    exact = (
        fresh * rates[0] + output * rates[1] + read * rates[2] + short * rates[3] + hour * rates[4]
    )
    if not (fast or us or searches):  # Nearly always, and it keeps the integers small and quick.
        return (exact + 500_000) // 1_000_000
    exact *= (fast_percent if fast else 100) * (us_percent if us else 100)
    return (exact + _SCALE // 2) // _SCALE + searches * search_fee
