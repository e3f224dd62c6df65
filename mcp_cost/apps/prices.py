"""The prices that apply here: the table, the user's own, and an organisation's rates."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost import files
from mcp_cost.apps.claude_code import contract
from mcp_cost.config.settings import ADMINISTERED, Settings
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Endpoint, Prices, load_table, mark_ups


def load(
    paths: Paths, settings: Settings, *, trusted: bool = True, endpoint: Endpoint | None = None
) -> Prices:
    """Unless `trusted`, it passes over the sources that a model could have written to."""
    table = load_table(paths.refreshed_prices if trusted else None)
    return Prices(table, own_rates(settings), contract.load(paths, from_server=trusted), endpoint)


def own_rates(settings: Settings) -> Mapping[str, Mapping[str, float]]:
    """Under an administrator's limit they may only raise a price, or they would lift the limit."""
    rates: Mapping[str, Mapping[str, float]] = settings["prices"]
    if not rates or settings.source("prices") == "managed":
        return rates
    return mark_ups(rates) if is_managed(settings) else rates


def is_managed(settings: Settings) -> bool:
    return bool(settings[ADMINISTERED])


def version(paths: Paths) -> str:
    """Changes with either of those sources."""
    found, rates = str(files.stamp(paths.refreshed_prices)), contract.load(paths)
    if rates.source in paths.server_settings:  # The app rewrites it, changed or not.
        from hashlib import sha256

        found += sha256(repr(rates).encode()).hexdigest()[:16]
    return found
