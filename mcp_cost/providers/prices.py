"""Price a request by model and date, whichever app made it.

The table gives each model a list of spans, oldest first. A span has `from_ms`; `rates` in USD per
million tokens, in the order of RATE_NAMES; a `tier` of rates for prompts `above` a size; the
multiples for `fast` and `us`; the fee for a `search`; and `window`, `longest` and `cache_minutes`.
"""

from __future__ import annotations

import json
import operator
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.usage import RATE_NAMES, Counts, Price, Usage
from mcp_cost.money import USD, microcents
from mcp_cost.providers import anthropic, google, openai

SHIPPED = os.path.join(os.path.dirname(__file__), "prices.json")
SEARCH_FEE = USD // 100
# What a cache rate is taken to be, as a multiple of input, where none is stated.
CACHE_MULTIPLES = {"cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2}
_FAST = "-fast"
_PROVIDERS_OWN = r"([a-z-]+\.)?(anthropic\.)?claude-[\w.:@-]+"
# Free on one's own machine, and far below the table's default model wherever they are hosted.
_OPEN_WEIGHTS = r"qwen|llama|gemma|gpt-oss|deepseek|[a-z]stral|glm|kimi|minimax|nemotron|granite"

Span = dict[str, Any]
Endpoint = Callable[[str], str]  # The region to which one session sends a model.
# A span in integers, so that one division is the only rounding: when it starts, its rates in
# microcents, its long-prompt threshold and rates, its two multiples in percent, and its search fee.
_Card = tuple[int, list[int], int, list[int], int, int, int]
# Cards, newest first: ours; each that the app's own total may go by, if they differ from ours; and
# whether ours are the model's own.
_Found = tuple[list[_Card], list[list[_Card]], bool]
_SCALE = 1_000_000 * 100 * 100


class Provider(Protocol):
    """A provider's folder."""

    NAME: str
    PREFIX: str  # What the table leaves off its models' ids.

    @property
    def FAST_MULTIPLE(self) -> float:
        """What its fast or priority tier usually costs."""

    def name_of(self, model: str) -> str:
        """The table's name for a model in lower case, or nothing if it is another provider's."""

    def dearest(self, name: str) -> str:
        """The dearest of today's models that an unlisted one could be like."""

    def facts(self, name: str, span: Span) -> Span:
        """What to add to a published span."""


PROVIDERS: tuple[Provider, ...] = (anthropic, openai, google)


class Contract(NamedTuple):
    """An organisation's own rates."""

    multiplier: float = 1
    rows: Mapping[str, Span] = {}  # By model id: `rates` and `tier`, as in the table.
    source: str = ""  # Empty if there is none.


def canonical(model: str) -> str:
    """The table's name for any spelling of a model: dated, a cloud's id, behind a gateway prefix.

    The match is exact after that. A prefix match would price `opus-4-10` as `opus-4-1`.
    """
    return _identify(model)[1]


def full_name(model: str) -> str:
    """The one name to show for all its spellings: `claude-opus-4-1`, `gpt-5.4`."""
    provider, name = _identify(model)
    return provider.PREFIX + name if provider else model


def provider_of(model: str) -> str:
    """`anthropic`, `openai` or `google`, or nothing if its name does not tell."""
    provider = _identify(model)[0]
    return provider.NAME if provider else ""


@lru_cache(maxsize=1024)
def _identify(model: str) -> tuple[Provider | None, str]:
    lower = model.strip().lower().partition("[region:")[0]
    usual = re.sub(r"[-:]fast(?![a-z])", "", lower) if "fast" in lower else lower
    for provider in PROVIDERS:
        if name := provider.name_of(usual):
            return provider, name + _FAST * (usual != lower)
    return None, lower


def load_table(refreshed_path: str | None = None) -> dict[str, Any]:
    """The shipped table and the one that `prices refresh` saved, the newer over the older."""
    with open(SHIPPED, encoding="utf-8") as file:
        table: dict[str, Any] = json.load(file)
    if refreshed_path and os.path.exists(refreshed_path):
        try:
            with open(refreshed_path, encoding="utf-8") as file:
                fresh = json.load(file)
            for first, *later in fresh["models"].values():
                for span in (first, *later):
                    _cost([_card(span)], Usage(input=1), 0)
            return merged(*sorted((table, fresh), key=operator.itemgetter("as_of")))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            pass  # A damaged download must not stop the meter; `doctor` shows the age in use.
    return table


def merged(older: Mapping[str, Any], newer: Mapping[str, Any]) -> dict[str, Any]:
    """A model that the publisher has dropped may still be in someone's history."""
    both = {key: {**older.get(key, {}), **newer.get(key, {})} for key in ("aliases", "models")}
    return {**older, **newer, **both}


class Prices:
    """A price table, under the organisation's contract, under the user's own rates."""

    canonical, full_name = staticmethod(canonical), staticmethod(full_name)
    provider = staticmethod(provider_of)

    def __init__(
        self,
        table: Mapping[str, Any],
        overrides: Mapping[str, Mapping[str, float]] | None = None,
        contract: Contract | None = None,
        endpoint: Endpoint | None = None,
    ) -> None:
        self.table, self.contract, self.endpoint = table, contract or Contract(), endpoint
        self.overrides: Mapping[str, Mapping[str, float]] = {
            canonical(name): rates for name, rates in (overrides or {}).items()
        }
        self._found: dict[object, _Found] = {}

    @cached_property
    def of_any_session(self) -> Prices:
        return Prices(self.table, self.overrides, self.contract) if self.endpoint else self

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

    def window(self, model: str) -> int:
        """Its context window, in tokens."""
        if "[1m]" in model.lower():
            return 1_000_000
        return self._fact(model, "window") if self._entry(model) or _is_others(model) else 200_000

    def longest(self, model: str) -> int:
        """The most tokens that its provider lets one answer have, reasoning included."""
        return self._fact(model, "longest")

    def cache_ms(self, model: str) -> int:
        """How long its prompt cache lasts unused, unless a longer lifetime was paid for."""
        return self._fact(model, "cache_minutes") * MINUTE_MS

    def guessed_as(self, model: str) -> str:
        """The listed model whose price stands in for an unlisted one's. It errs high."""
        provider, name = _identify(model)
        usual = name.removesuffix(_FAST)
        if self._entry(usual):
            return usual
        if not provider and re.search(_OPEN_WEIGHTS, name):
            return str(self.table["default"])
        models = self.table["models"]
        # A gateway's own name may hide any model, and a variant costs what its base does or more.
        like = [(provider or anthropic).dearest(name)]
        like += sorted((n for n in models if re.match(rf"{re.escape(n)}[-:]\D", name)), key=len)[
            -1:
        ]
        return max(like, key=lambda listed: models[listed][-1]["rates"][1])

    def spans(self, model: str, requested: str = "") -> list[Span]:
        """The model's prices as we count them, oldest first, in the table's form."""
        listed = self._listed(model)
        if given := self.overrides.get(canonical(model)):
            return [{**listed[-1], "from_ms": 0, "rates": full_rates(given), "tier": None}]
        if self._row(requested) or self._row(model):
            return self._contracted(requested if self._row(requested) else model, listed)
        if _is_others(model):
            return listed
        if self.contract.source:
            return self._contracted(model, listed)
        region = anthropic.region_of(requested) or anthropic.region_of(model)
        if self.endpoint and not region:
            region = self.endpoint(requested if provider_of(requested) else model)
        if (premium := anthropic.regional_multiple(canonical(model), region)) == 1:
            return listed
        return [{**_times(span, premium), "us": 1, "search": SEARCH_FEE} for span in listed]

    def _find(self, model: str, requested: str) -> _Found:
        # An app goes by the model it asked for. Too high a figure here loses a side call at
        # worst, and too low a one counts spend twice.
        names = [requested] if self._row(requested) else [model, requested or model]
        totalled = (self._contracted(name, self._as_totalled(name)) for name in names)
        ours, *theirs = (
            [_card(span) for span in spans[::-1]]
            for spans in (self.spans(model, requested), *totalled)
        )
        known = self._entry(model) or canonical(model) in self.overrides
        known = bool(known or self._row(requested) or self._row(model))
        return ours, [] if all(cards == ours for cards in theirs) else theirs, known

    def _entry(self, model: str) -> list[Span]:
        name = canonical(model)
        models, aliases = self.table["models"], self.table.get("aliases", {})
        return list(models.get(name) or models.get(aliases.get(name)) or ())

    def _listed(self, model: str) -> list[Span]:
        if entry := self._entry(model):
            return entry
        provider, name = _identify(model)
        like = self._entry(self.guessed_as(model))[-1]
        fast = like["fast"] if like["fast"] > 1 else (provider or anthropic).FAST_MULTIPLE
        guess = {**like, "from_ms": 0, "fast": fast}
        if name.endswith(_FAST):
            return [{**_times(guess, fast), "fast": 1}]
        return [guess]

    def _as_totalled(self, model: str) -> list[Span]:
        """The one app with a total of its own knows Anthropic's models, and takes any other for
        the table's default."""
        default = [{**span, "fast": 1} for span in self.table["models"][self.table["default"]]]
        return default if _is_others(model) else self._entry(model) or default

    def _fact(self, model: str, key: str) -> int:
        span = self._listed(model)[-1]
        # A table that `prices refresh` saved may have Anthropic's models with their rates alone.
        return int(span.get(key) or anthropic.facts(canonical(model), span)[key])

    def _contracted(self, model: str, listed: list[Span]) -> list[Span]:
        """A row is charged as written, with no surcharge. The multiplier is on everything."""
        row = self._row(model)
        spans = [{"from_ms": 0, "fast": 1, **row}] if row else listed
        return [_times(span, self.contract.multiplier) for span in spans]

    def _row(self, model: str) -> Span | None:
        """The row of that very name, else the first for that model that is no gateway's name."""
        rows, exact, name = self.contract.rows, model.lower().partition("[")[0], canonical(model)
        if exact in rows or name not in self.table["models"]:
            return rows.get(exact)
        covers = (n for n in rows if canonical(n) == name and re.fullmatch(_PROVIDERS_OWN, n))
        return rows.get(next(covers, ""))


def _is_others(model: str) -> bool:
    """Whether it is known to be another provider's than Anthropic."""
    return _identify(model)[0] not in (None, anthropic)


def _times(span: Mapping[str, Any], multiple: float) -> dict[str, Any]:
    def scaled(part: Mapping[str, Any]) -> dict[str, Any]:
        return {**part, "rates": [round(rate * multiple, 8) for rate in part["rates"]]}

    tier, fee = span.get("tier"), span.get("search", SEARCH_FEE) * multiple
    return {**scaled(span), "tier": tier and scaled(tier), "search": fee}


def full_rates(given: Mapping[str, float]) -> list[float]:
    """All five rates, in the order of RATE_NAMES."""
    return [
        given[name] if name in given else round(given["input"] * CACHE_MULTIPLES[name], 8)
        for name in RATE_NAMES
    ]


def mark_ups(overrides: Mapping[str, Mapping[str, float]]) -> dict[str, Mapping[str, float]]:
    """The overrides in which no rate is below the list's."""
    listed = Prices(load_table())
    return {
        model: rates
        for model, rates in overrides.items()
        if all(map(operator.ge, full_rates(rates), _dearest_rates(listed.spans(model)[-1])))
    }


def _dearest_rates(span: Span) -> list[float]:
    return list((span.get("tier") or span)["rates"])


def _card(span: Mapping[str, Any]) -> _Card:
    tier = span.get("tier") or {"above": 2**62, "rates": span["rates"]}
    base, upper = ([microcents(rate) for rate in one["rates"]] for one in (span, tier))
    return (
        span["from_ms"],
        base,
        tier["above"],
        upper,
        round(span["fast"] * 100),
        round(span.get("us", 1) * 100),
        round(span.get("search", SEARCH_FEE)),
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
