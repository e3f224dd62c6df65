"""Replay a period under each option, and under all together."""

from __future__ import annotations

from typing import Any, NamedTuple

from mcp_cost.features.save import CACHE, COMPACT_AT, history, plan
from mcp_cost.features.save.cache import LIFETIMES
from mcp_cost.features.save.history import Period
from mcp_cost.features.save.replay import Options, Repricing
from mcp_cost.ledger.db import Db
from mcp_cost.providers.prices import Prices

DEFAULT_COMPACT_AT = 200_000
COMPACT_POINTS = (80_000, 120_000, 160_000, DEFAULT_COMPACT_AT, 300_000)


class Line(NamedTuple):
    name: str
    saving: int  # Net of the option's own cost. Negative if it loses money.
    tally: Repricing


class Forecast(NamedTuple):
    lifetimes: list[Line]
    refreshes: Line
    compaction: Line
    cache: Line  # What `save.cache` does: refreshes, with the better lifetime.
    together: Line
    points: list[tuple[Line, Line]]  # Compaction at each point: alone, and on top of `cache`.

    @property
    def in_turn(self) -> dict[str, int]:
        """What each option adds to those before it. Unlike the options alone, these add up."""
        chosen = self.cache.tally.options.lifetime
        first = sum(one.saving for one in self.lifetimes if one.tally.options.lifetime == chosen)
        return {
            **({f"lifetime_{chosen.name}": first} if chosen else {}),
            "refreshes": self.cache.saving - first,
            "compaction": self.together.saving - self.cache.saving,
        }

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
    points = sorted({*COMPACT_POINTS, compact_at or DEFAULT_COMPACT_AT})
    lifetimes = [Repricing(Options(lifetime), prices) for lifetime in LIFETIMES.values()]
    refreshes = Repricing(Options(habits=planned.habits), prices)
    # By point of compaction; None leaves it where it was.
    alone, cached = (
        {point: Repricing(options._replace(compact_at=point), prices) for point in (None, *points)}
        for options in (Options(), planned)
    )
    for conversation in history.conversations(db, prices, period, now_ms):
        largest = max(call.usage.prompt for call in conversation.calls)
        for tally in (*lifetimes, refreshes):
            tally.add(conversation)
        for tallies in (alone, cached):
            before = tallies[None].cost
            for point, tally in tallies.items():
                if point is None or largest >= point:
                    tally.add(conversation)
                else:  # Most conversations reach no point.
                    tally.cost += tallies[None].cost - before

    def line(name: str, tally: Repricing) -> Line:
        return Line(name, alone[None].cost - tally.cost, tally)

    return Forecast(
        [line(f"lifetime_{name}", tally) for name, tally in zip(LIFETIMES, lifetimes)],
        line("refreshes", refreshes),
        line("compaction", alone[compact_at]),
        line("cache", cached[None]),
        line("together", cached[compact_at]),
        [(line("compaction", alone[n]), line("together", cached[n])) for n in points],
    )


def settings_for(line: Line) -> dict[str, Any]:
    options = line.tally.options
    wanted = {CACHE: options.habits is not None, COMPACT_AT: options.compact_at}
    return {name: value for name, value in wanted.items() if value}
