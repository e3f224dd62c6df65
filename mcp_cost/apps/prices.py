"""The prices that apply here: the table, the user's own, and an organisation's rates."""

from __future__ import annotations

from mcp_cost import files
from mcp_cost.apps.claude_code import contract
from mcp_cost.config.settings import Settings
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices, load_table


def load(paths: Paths, settings: Settings, *, trusted: bool = True) -> Prices:
    """Unless `trusted`, it passes over the sources that a model could have written to."""
    table = load_table(paths.refreshed_prices if trusted else None)
    return Prices(table, settings["prices"], contract.load(paths, from_server=trusted))


def version(paths: Paths) -> str:
    """Changes with either of those sources."""
    found, rates = str(files.stamp(paths.refreshed_prices)), contract.load(paths)
    if rates.source in paths.server_settings:  # The app rewrites it, changed or not.
        from hashlib import sha256

        found += sha256(repr(rates).encode()).hexdigest()[:16]
    return found
