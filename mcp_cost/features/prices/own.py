"""The user's own rates for one model, as they type them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mcp_cost.apps.prices import own_rates
from mcp_cost.config import document, layers
from mcp_cost.config.keys import check
from mcp_cost.config.known import KEYS
from mcp_cost.core.usage import RATE_NAMES
from mcp_cost.errors import UserError
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import canonical
from mcp_cost.text import printable

Rates = dict[str, Any]
OVERRULED = "Only your administrator can lower a price on this machine."


def parse(words: Sequence[str], command: str) -> Rates:
    """`MODEL INPUT OUTPUT`, then any cache rates. A lone 0 is a model that is free."""
    model, *rates = words or [""]
    rates = ["0", "0"] if rates in (["0"], ["$0"], ["free"]) else rates
    if not 2 <= len(rates) <= len(RATE_NAMES):
        raise UserError(
            f"Usage: {command} MODEL INPUT OUTPUT, in USD per million tokens. "
            "For a model that is free, give 0 0."
        )
    return dict(check(KEYS["prices"], {model: dict(zip(RATE_NAMES, rates))}))


def merged(held: Mapping[str, Any], given: Rates) -> Rates:
    """Another spelling of the same model gives way."""
    names = set(map(canonical, given))
    return {**{name: held[name] for name in held if canonical(name) not in names}, **given}


def change(paths: Paths, given: Rates) -> dict[str, Rates]:
    """What to save in the user's config, unless it would be ignored there."""
    changes = {"prices": merged(document.read(paths.config)[0].get("prices", {}), given)}
    if not given.items() <= own_rates(layers.with_changes(paths, changes)).items():
        raise UserError(f"{OVERRULED} Nothing was changed.")
    return changes


def confirm(given: Rates) -> str:
    ((model, rates),) = given.items()
    return (
        f"{printable(model)} now costs ${rates['input']:g} for input and ${rates['output']:g} for "
        "output, per million tokens. Spend that was counted at a guess is counted again."
    )
