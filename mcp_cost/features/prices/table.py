"""Check genai-prices' Anthropic data and the overlay into the table that the meter reads."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from typing import Any

from genai_prices.types import ModelInfo, Provider, StartDateConstraint, TieredPrices

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.features.prices import overlay
from mcp_cost.providers.prices import RATE_NAMES, canonical, full_rates, version_of

_FIELDS = dict(
    zip(
        RATE_NAMES,
        ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"),
    )
)


def build_table(providers: Iterable[Provider], source: str, as_of: date) -> dict[str, Any]:
    listed = [model for p in providers if p.id == "anthropic" for model in p.models]
    models = {canonical(model.id): spans for model in listed if (spans := _spans(model))}
    if not models:
        raise UserError("The price data holds no Anthropic models.")
    for name, rates in overlay.MISSING_MODELS.items():
        models.setdefault(name, [{"from_ms": 0, "rates": rates, "fast": 1, "window": 1_000_000}])
    for name, spans in models.items():
        version = version_of(name)
        for span in spans:
            span["fast"] = overlay.FAST_MULTIPLES.get(name, span["fast"])
            span["us"] = overlay.US_MULTIPLE if version >= overlay.US_FROM_VERSION else 1
            span["window"] = overlay.WINDOWS.get(name, span["window"])
            if name in overlay.LONG_PROMPT_TIERS:
                span.setdefault("tier", overlay.LONG_PROMPT_TIERS[name])
    return {
        "source": source,
        "as_of": as_of.isoformat(),
        "default": overlay.DEFAULT_MODEL,
        "models": dict(sorted(models.items())),
    }


def _spans(model: ModelInfo) -> list[dict[str, Any]]:
    dated = (
        [(entry.constraint, entry.prices) for entry in model.prices]
        if isinstance(model.prices, list)
        else [(None, model.prices)]
    )
    spans = []
    for constraint, prices in dated:
        start = constraint.start_date if isinstance(constraint, StartDateConstraint) else None
        base, above, upper = _rates(prices)
        if (constraint and not start) or "input" not in base or "output" not in base:
            continue
        span: dict[str, Any] = {
            "from_ms": clock.parse_iso(start.isoformat()) if start else 0,
            "rates": full_rates(base),
            "fast": 1,
            "window": model.context_window or 200_000,
        }
        if above:
            span["tier"] = {"above": above, "rates": full_rates(upper)}
        for variant in model.price_variants or ():
            if variant.when == {"speed": "fast"} and base["input"]:
                span["fast"] = _rates(variant.prices)[0].get("input", base["input"]) / base["input"]
        spans.append(span)
    return sorted(spans, key=lambda span: span["from_ms"])


def _rates(prices: object) -> tuple[dict[str, float], int, dict[str, float]]:
    """Base rates, the prompt size above which the upper rates apply (or 0), and those rates."""
    base, above, upper = {}, 0, {}
    for name, field in _FIELDS.items():
        value = getattr(prices, field, None)
        if isinstance(value, TieredPrices):
            tier = value.tiers[0]
            base[name], above, upper[name] = float(value.base), tier.start, float(tier.price)
        elif value is not None:
            base[name] = upper[name] = float(value)
    return base, above, upper
