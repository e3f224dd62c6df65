"""Make the table from genai-prices' data, and what each provider's folder adds to it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from genai_prices import UpdatePrices, types

from mcp_cost import clock
from mcp_cost.core.usage import RATE_NAMES
from mcp_cost.errors import UserError
from mcp_cost.files import write_whole
from mcp_cost.money import microcents
from mcp_cost.providers import anthropic
from mcp_cost.providers.openai import ULTRAFAST
from mcp_cost.providers.prices import (
    PROVIDERS,
    SEARCH_FEE,
    Provider,
    Span,
    canonical,
    full_rates,
    load_table,
    merged,
    provider_of,
)

_DEFAULT_MODEL = "opus-5-6"
_MOST_USD_PER_MILLION = 100_000
_FIELDS = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)
_FAST = ({"speed": "fast"}, {"service_tier": "priority"}, {"service_tier": "fast"})
# Sound and pictures have rates of their own, so the rates for text would err low. So would a base
# model's for one that is fine-tuned.
_NOT_TEXT = r"audio|image|banana|tts|live|realtime|transcribe|omni|robotics|ft[:-]|:extended"


def refresh(path: str, today: date, url: str | None = None) -> None:
    """Replace the table at `path` with one from the published data, or raise and leave it."""
    held = load_table(path)
    # Never dated before the table in use, or a slow clock would have it ignored.
    as_of = max(today, date.fromisoformat(held["as_of"]))
    try:
        snapshot = (UpdatePrices(url=url) if url else UpdatePrices()).fetch()
        table = build_table(
            snapshot.providers if snapshot else [], "genai-prices, refreshed", as_of
        )
    # The library lets through whatever its HTTP client and its parser raise.
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise UserError(
            f"Prices could not be refreshed: {reason}. The table of {held['as_of']} stays in use."
        ) from error
    write_whole(path, json.dumps(merged(held, table)).encode())


def build_table(published: Iterable[types.Provider], source: str, as_of: date) -> dict[str, Any]:
    listed = {provider.id: provider.models for provider in published}
    models, aliases = {}, {}
    for provider in PROVIDERS:
        for model in listed.get(provider.NAME, ()):
            name = canonical(model.id)
            is_text = provider_of(model.id) == provider.NAME and not re.search(_NOT_TEXT, model.id)
            dated = model.prices if isinstance(model.prices, list) else [model]
            if not (is_text and (spans := _spans(provider, model, dated))):
                continue
            fast = _spans(provider, model, _variants(model, *_FAST))
            # A tier's dates are mostly those on which it was first recorded, so the last serves.
            usual = spans[-1]["rates"][0]
            premium = {"fast": round(fast[-1]["rates"][0] / usual, 2)} if fast else {}
            models[name] = [_completed(provider, name, span | premium) for span in spans]
            if top := _spans(provider, model, _variants(model, {"service_tier": ULTRAFAST})):
                models[f"{name}-{ULTRAFAST}"] = [
                    _completed(provider, name, span | {"fast": 1}) for span in top
                ]
            if provider is not anthropic:  # Whose list takes `opus-4-10` for `opus-4-1`.
                aliases.update(dict.fromkeys(map(canonical, _other_ids(model.match)), name))
    if not models:
        raise UserError("The price data holds no models of Anthropic, OpenAI or Google.")
    for name, rates in anthropic.UNPUBLISHED.items():
        span = {"from_ms": 0, "rates": rates, "window": 1_000_000}
        models.setdefault(name, [_completed(anthropic, name, span)])
    return {
        "source": source,
        "as_of": as_of.isoformat(),
        "default": _DEFAULT_MODEL,
        "aliases": {name: aliases[name] for name in sorted(aliases) if name not in models},
        "models": dict(sorted(models.items())),
    }


def _completed(provider: Provider, name: str, span: Span) -> Span:
    whole = {**span, **provider.facts(name, span)}
    rates = [*whole["rates"], *(whole.get("tier") or whole)["rates"], whole["fast"]]
    if not all(0 <= rate <= _MOST_USD_PER_MILLION for rate in rates):
        raise UserError(f"the data gives {name} an impossible price")
    return {key: value for key, value in whole.items() if value is not None}


def _other_ids(match: object) -> list[str]:
    """The whole names among those that a model answers to."""
    if clauses := getattr(match, "or_", None) or getattr(match, "and_", None):
        return [name for clause in clauses for name in _other_ids(clause)]
    name = getattr(match, "equals", "") or getattr(match, "starts_with", "").rstrip("-")
    return [name] if provider_of(name) else []


def _variants(model: types.ModelInfo, *kinds: dict[str, str]) -> list[Any]:
    return [variant for variant in model.price_variants or () if variant.when in kinds]


def _spans(provider: Provider, model: types.ModelInfo, dated: Iterable[Any]) -> list[Span]:
    spans = []
    for entry in dated:
        base, above, upper = _rates(provider, entry.prices)
        if (from_ms := _start_ms(entry)) is None or not base:
            continue
        span: Span = {"from_ms": from_ms, "rates": base}
        if model.context_window:
            span["window"] = model.context_window
        if above:
            span["tier"] = {"above": above, "rates": upper}
        fee = microcents(float(getattr(entry.prices, "web_searches_kcount", None) or 0) / 1000)
        if fee and fee != SEARCH_FEE:
            span["search"] = fee
        spans.append(span)
    return sorted(spans, key=lambda span: span["from_ms"])


def _start_ms(entry: object) -> int | None:
    """None for a price that goes by something else, such as the time of day."""
    constraint = getattr(entry, "constraint", None)
    if isinstance(constraint, types.StartDateConstraint):
        return clock.parse_iso(constraint.start_date.isoformat())
    return None if constraint else 0


def _rates(provider: Provider, prices: object) -> tuple[list[float], int, list[float]]:
    """Base rates, the prompt size above which the upper rates apply (or 0), and those rates."""
    base, above, upper = {}, 0, {}
    for name, field in zip(RATE_NAMES, _FIELDS):
        if (value := getattr(prices, field, None)) is not None:
            base[name] = upper[name] = float(getattr(value, "base", value))
        if isinstance(value, types.TieredPrices):
            above, upper[name] = value.tiers[0].start, float(value.tiers[0].price)
    if not (base.get("input") and base.get("output")):  # It would be free to pass every limit.
        return [], 0, []
    if provider is not anthropic:  # With no rate of its own, a cached token is plain input.
        for rates in (base, upper):
            rates.setdefault("cache_read", rates["input"])
            rates["cache_write_1h"] = rates.setdefault("cache_write_5m", rates["input"])
    return full_rates(base), above, full_rates(upper)
