"""Replay a period under each option, and under all together."""

from __future__ import annotations

from typing import Any, NamedTuple

from mcp_cost.features.save import CACHE, COMPACT_AT, history, plan
from mcp_cost.features.save.cache import LIFETIMES
from mcp_cost.features.save.history import Period
from mcp_cost.features.save.replay import Options, Tally
from mcp_cost.ledger.db import Db
from mcp_cost.providers.prices import Prices

DEFAULT_COMPACT_AT = 200_000


class Line(NamedTuple):
    name: str
    saving: int  # Net of the option's own cost. Negative if it loses money.
    tally: Tally


class Forecast(NamedTuple):
    lifetimes: list[Line]
    refreshes: Line
    compaction: Line
    cache: Line  # What `save.cache` does: refreshes, with the better lifetime.
    together: Line

    @property
    def options(self) -> list[Line]:
        return [*self.lifetimes, self.refreshes, self.compaction]

    @property
    def best(self) -> Line | None:
        """The settings that save most, and of those the fewest. None if none saves."""
        best = max(self.cache, self.compaction, self.together, key=lambda line: line.saving)
        return best if best.saving > 0 else None


def replay(db: Db, prices: Prices, period: Period, compact_at: int | None, now_ms: int) -> Forecast:
    planned = plan.learn(db, prices, period, now_ms)
    choices = {
        "none": Options(),
        **{f"lifetime_{name}": Options(lifetime) for name, lifetime in LIFETIMES.items()},
        "refreshes": Options(habits=planned.habits),
        "compaction": Options(compact_at=compact_at),
        "cache": planned,
        "together": planned._replace(compact_at=compact_at),
    }
    tallies = {name: Tally(options, prices) for name, options in choices.items()}
    for conversation in history.conversations(db, prices, period, now_ms):
        for tally in tallies.values():
            tally.add(conversation)
    without = tallies.pop("none").cost
    lines = [Line(name, without - tally.cost, tally) for name, tally in tallies.items()]
    return Forecast(lines[: len(LIFETIMES)], *lines[len(LIFETIMES) :])


def settings_for(line: Line) -> dict[str, Any]:
    options = line.tally.options
    wanted = {CACHE: options.habits is not None, COMPACT_AT: options.compact_at}
    return {name: value for name, value in wanted.items() if value}
