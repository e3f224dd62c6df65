"""What the user has allowed a session on top of its settings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from mcp_cost.clock import FOREVER_MS


class Overrides:
    def __init__(self) -> None:
        self.raised: dict[str, list[int]] = {}  # Key: the raised limit, and when that lapses.
        self.approved: dict[str, int] = {}  # Key: how far dialogs raised its ceiling.
        self.granted: dict[str, int] = {}  # Key: the limit the model asked for.
        self.asked: list[list[Any]] = []  # Key and amount of each open dialog.
        self.lifted: dict[str, int] = {}  # Key: the step for which it is off.
        self.paused_ms = 0
        self.paused_until_ms = 0

    def raise_to(self, key: str, limit: int, until_ms: int | None = None) -> None:
        self.raised[key] = [limit, until_ms or FOREVER_MS]

    def lift(self, keys: Iterable[str], step_ms: int) -> None:
        self.lifted = dict.fromkeys(keys, step_ms)

    def take_grants(self, found: dict[str, int]) -> list[str]:
        """Returns the keys whose grant is new."""
        new = {key: limit for key, limit in found.items() if limit > self.granted.get(key, 0)}
        self.granted.update(new)
        return list(new)

    def forget(self, key: str) -> None:
        for raises in (self.raised, self.approved, self.granted, self.lifted):
            raises.pop(key, None)

    def open_dialog(self, key: str, amount: int) -> None:
        self.asked = [*self.asked[-9:], [key, amount]]

    def close_dialog(self, accepted: bool) -> str | None:
        """Returns the key whose ceiling rose, if one did."""
        if not self.asked:
            return None
        # An answer does not name its question, so with several open it buys the least.
        key, amount = entry = (min if accepted else max)(self.asked, key=lambda entry: entry[1])
        self.asked.remove(entry)
        if accepted:
            self.approved[key] = max(amount, self.approved.get(key, 0))
        return key if accepted else None

    def pause(self, now_ms: int, until_ms: int) -> None:
        self.paused_ms, self.paused_until_ms = now_ms, until_ms

    def resume(self) -> None:
        self.paused_until_ms = 0
