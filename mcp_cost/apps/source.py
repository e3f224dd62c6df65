"""One way from an app to the guard."""

from __future__ import annotations

from mcp_cost.apps import prices, reading
from mcp_cost.config.settings import Settings
from mcp_cost.core.events import Abilities
from mcp_cost.guard.check import Check
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Endpoint, Prices


class AppSource:
    """See `guard.guard.Source`. With `scans`, it keeps other sessions' spend up to date too."""

    def __init__(self, app: str, way: str, can: Abilities, pid: int, *, scans: bool = True) -> None:
        self.app, self.way, self.can, self.pid, self.scans = app, way, can, pid, scans
        self.endpoint: Endpoint | None = None  # Where the app is set up for a cloud's region.

    def catch_up(self, check: Check, *, attaching: bool, on_disk: bool) -> None:
        reading.catch_up(check, attaching=attaching, on_disk=on_disk, scans=self.scans)

    def finish(self, check: Check) -> None:
        if self.scans:
            reading.scan_history_soon(check)

    def price_version(self, paths: Paths) -> str:
        return prices.version(paths)

    def prices(self, paths: Paths, settings: Settings, *, trusted: bool) -> Prices:
        return prices.load(paths, settings, trusted=trusted, endpoint=self.endpoint)
