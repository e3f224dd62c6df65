"""The values in force, each with its source."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import tzinfo
from typing import Any

from mcp_cost import clock
from mcp_cost.config.keys import FREE, LOWER, ORDERED, PERSONAL, Key, number, one_of, tighter
from mcp_cost.config.known import KEYS
from mcp_cost.core.limits import BUDGET_LIMITS, LIMITS

# The layers also work out two values for each limit: `subscriber.KEY`, the limit unless it is only
# a preset's, and `managed.KEY`, the administrator's bound.
_DERIVED = [f"{group}.{limit}" for group in ("subscriber", "managed") for limit in LIMITS]
RULES = {**KEYS, **{name: Key(name, None, LOWER, number(), "") for name in _DERIVED}}
# Whether an administrator set any bound. A job's cap is a bound too, and may hide theirs.
ADMINISTERED = "managed.by_administrator"
RULES[ADMINISTERED] = Key(ADMINISTERED, False, ORDERED, one_of(True, False), "")
RULES["managed.budgets"] = KEYS["budgets"]


class Settings:
    def __init__(
        self,
        values: dict[str, Any] | None = None,
        sources: dict[str, str] | None = None,
        problems: list[str] | None = None,
    ) -> None:
        """A key missing from `values` has its default."""
        self.values = values or {}
        self.sources = sources or {}
        self.problems = problems or []
        self.doubts: list[str] = []  # Those of them that may hide a tighter limit.

    def __getitem__(self, name: str) -> Any:
        if name in RULES:
            return self.values.get(name, RULES[name].default)
        # A named budget's row, as in `limits.budgets.acme.day_usd`. It is its own ceiling.
        group, _, key = name.partition(".")
        if not LIMITS[key].budget:
            raise KeyError(name)
        budgets = self["managed.budgets" if group == "managed" else "budgets"]
        return budgets.get(LIMITS[key].budget, {}).get(key.rpartition(".")[2])

    def budget_limits(self, names: Iterable[str] | None = None) -> list[str]:
        """The keys of the limits that these named budgets have, or that all have."""
        budgets = self["budgets"]
        return [
            f"budgets.{name}.{limit}"
            for name in (budgets if names is None else names)
            for limit in BUDGET_LIMITS
            if budgets[name].get(limit) is not None
        ]

    def set(self, name: str, value: Any, source: str) -> None:
        self.values[name], self.sources[name] = value, source

    def tighten(self, name: str, value: Any, source: str) -> None:
        joins = name.startswith("team.") and self[name] is None  # That only adds a limit.
        chosen = value if joins else tighter(RULES[name], self[name], value)
        if chosen != self[name]:
            self.set(name, chosen, source)

    def tighten_by(self, other: Settings) -> None:
        """Take from `other` whatever is tighter, or guards nothing."""
        for name in RULES:
            self.tighten(name, other[name], other.source(name))
        if other.paused_until_ms < self.paused_until_ms:
            self.set("paused_until", other["paused_until"], other.source("paused_until"))

    def looser_than(self, other: Settings) -> list[str]:
        """The keys in which this is looser than `other`, or differs where neither is tighter."""
        merged = other.copy()
        merged.tighten_by(self)
        return [
            name
            for name, key in KEYS.items()
            if key.rule not in (FREE, PERSONAL) and merged[name] != self[name]
        ]

    def source(self, name: str) -> str:
        return self.sources.get(name, "default")

    def copy(self) -> Settings:
        return Settings(dict(self.values), dict(self.sources), list(self.problems))

    def to_json(self, *, secrets: bool = False) -> dict[str, Any]:
        values = {n: v for n, v in self.values.items() if secrets or not is_secret(n)}
        return {"values": values, "sources": self.sources}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Settings:
        return cls(dict(saved["values"]), dict(saved["sources"]))

    @property
    def zone(self) -> tzinfo | None:
        return clock.zone(self["timezone"])

    @property
    def paused_until_ms(self) -> int:
        return clock.parse_iso(self["paused_until"]) or 0


def is_secret(name: str) -> bool:
    return name in KEYS and KEYS[name].secret


def show_value(name: str, value: Any) -> str:
    if value is None:
        return "off"
    return "(hidden)" if is_secret(name) else json.dumps(value).strip('"')[:80]


def show_change(name: str, before: Settings, after: Settings) -> str:
    return f"{name} from {show_value(name, before[name])} to {show_value(name, after[name])}"
