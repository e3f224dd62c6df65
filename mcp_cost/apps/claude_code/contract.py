"""An organisation's own rates: `modelPricing` in Claude Code's managed settings.

Claude Code's total is made of these, and we compare ours with it. So they are read by its rules,
which tests/e2e/test_prices.py checks: a faulty row or multiplier is skipped, and the rest applies.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from mcp_cost.fields import object_of
from mcp_cost.files import read_small
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Contract
from mcp_cost.text import decode

_RATES = ("input", "output", "cacheRead", "cacheWrite5m", "cacheWrite1h")
_MOST_RATE, _MOST_MULTIPLIER = 10_000, 10


def load(paths: Paths, *, from_server: bool = True) -> Contract:
    """From the first of the managed sources that has any."""
    for files in (
        paths.server_settings if from_server else [],
        *([path] for path in paths.managed_profiles),
        [os.path.join(paths.managed_dir, "managed-settings.json"), *_drop_ins(paths)],
    ):
        if (found := _merged(files)).source:
            return found
    return Contract()


def _drop_ins(paths: Paths) -> list[str]:
    folder = os.path.join(paths.managed_dir, "managed-settings.d")
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [os.path.join(folder, n) for n in names if n.endswith(".json") and n[0] != "."]


def _merged(files: Iterable[str]) -> Contract:
    multiplier, rows, source = 1.0, {}, ""
    for path in files:
        given = object_of(_settings(path), "modelPricing")
        if _is_within(times := given.get("multiplier"), _MOST_MULTIPLIER) and times:
            multiplier, source = times, path
        for model, entry in object_of(given, "overrides").items():
            if row := _row(entry):
                rows[model.lower()], source = row, path
    return Contract(multiplier, rows, source)


def _settings(path: str) -> dict[str, Any]:
    try:
        data = read_small(path)
        if data and path.endswith(".plist"):
            import plistlib  # Only a managed Mac pays for it.

            found = plistlib.loads(data)
        else:
            found = data and json.loads(decode(data))
    except Exception:  # noqa: BLE001  plistlib lets its parsers' own errors through.
        return {}
    return found if isinstance(found, dict) else {}


def _row(entry: object) -> dict[str, Any] | None:
    if not isinstance(entry, dict):
        return None
    both = dict.fromkeys(_RATES[3:], entry.get("cacheWrite"))
    rates, long = _rates({**both, **entry}), object_of(entry, "longPrompt")
    upper, above = _rates(long), long.get("abovePromptTokens")
    if not rates or ("longPrompt" in entry and not (upper and type(above) is int and above > 0)):
        return None
    return {"rates": rates, "tier": {"above": above, "rates": upper} if upper else None}


def _rates(entry: Mapping[str, Any]) -> list[float]:
    rates: list[Any] = [entry.get(name) for name in _RATES]
    return rates if all(_is_within(rate, _MOST_RATE) for rate in rates) else []


def _is_within(value: Any, most: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= most
