"""Read the history in a process of its own."""

from __future__ import annotations

import os

from mcp_cost import clock
from mcp_cost.config import layers
from mcp_cost.guard.view import load_prices
from mcp_cost.ledger import history
from mcp_cost.ledger.db import connect
from mcp_cost.paths import Paths


def main() -> None:
    """On one core, and not at a lower priority: it holds the write lock from time to time."""
    paths, now_ms = Paths(os.environ), clock.now_ms()
    prices = load_prices(paths, layers.load(paths, os.environ))
    history.catch_up(connect(paths.ledger, now_ms), prices, paths, now_ms, parallel=False)
