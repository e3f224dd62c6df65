"""Which sessions a set of limits would have stopped, by the gate that enforces them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.config import layers
from mcp_cost.config.settings import SUBSCRIBER_DAY, Settings
from mcp_cost.core import decide, wording
from mcp_cost.core.decide import Gauge
from mcp_cost.core.limits import LIMITS, PRESETS, from_units
from mcp_cost.core.session import SessionState
from mcp_cost.features.reports.replay.attempts import SPAWNS, Attempt, Family, Rerun
from mcp_cost.ledger import gauges
from mcp_cost.ledger.view import View
from mcp_cost.money import dollars

Limits = dict[str, int]  # Those that are on, in the gate's units.


class Interruption(NamedTuple):
    family: Family
    at_ms: int
    keys: tuple[str, ...]  # The one that the stop message would name comes first.
    agent: str | None  # A subagent that was stopped alone, or never started; None for a session.
    spent: int  # By the session, or by that subagent, until then.

    @property
    def past(self) -> int:
        return self.family.past[self.agent]

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.family.session,
            "project": self.family.project,
            **({} if self.agent is None else {"agent": self.agent or None}),
            "at": clock.iso(self.at_ms),
            "limit": self.keys[0],
            "also": list(self.keys[1:]),
            "spent_usd": dollars(self.spent),
            "past_usd": dollars(self.past),
        }


class Outcome(NamedTuple):
    limits: Limits  # Before any project's own file.
    sessions: int
    stops: list[Interruption]
    subagent_stops: list[Interruption]

    @property
    def past(self) -> int:
        return sum(stop.past for stop in (*self.stops, *self.subagent_stops))

    def to_json(self) -> dict[str, Any]:
        return {
            "limits": {key: from_units(key, limit) for key, limit in self.limits.items()},
            "sessions": self.sessions,
            "stopped": len(self.stops),
            "past_usd": dollars(self.past),
            "stops": [stop.to_json() for stop in self.stops],
            "subagent_stops": [stop.to_json() for stop in self.subagent_stops],
        }


def replay(
    view: View, preset: str | None, changes: Mapping[str, float | None], since_ms: int = 0
) -> Outcome:
    """Under a preset alone, or else the configured limits; with `changes` on top of either."""
    limits_in = _limits_by_project(view, preset, changes)
    rerun, seen = Rerun(view, since_ms), set()
    stops: list[Interruption] = []
    subagent_stops: list[Interruption] = []
    for attempt in rerun.attempts():
        family, agent, at_ms, used, _ = attempt
        seen.add(family.session)
        keys = _refused_by(rerun, attempt, limits_in(family.project))
        if keys and keys[0] in (SPAWNS, "subagent_usd"):
            if agent:
                family.stopped_agents.add(agent)
            spent = used.get("subagent_usd", 0)
            subagent_stops.append(Interruption(family, at_ms, keys, agent, spent))
        elif keys:
            family.stopped = True
            stops.append(Interruption(family, at_ms, keys, None, family.cost))
    return Outcome(limits_in(""), len(seen), stops, subagent_stops)


def _refused_by(rerun: Rerun, attempt: Attempt, limits: Limits) -> tuple[str, ...]:
    _, _, at_ms, used, estimate = attempt
    if estimate is None:
        return (SPAWNS,) if SPAWNS in limits and used[SPAWNS] >= limits[SPAWNS] else ()
    measured = [Gauge(key, limit, used[key]) for key, limit in limits.items() if key in used]
    breached = decide.breaches(measured, estimate)
    if not breached:
        return ()
    dated = [gauge._replace(resets_ms=rerun.resets_ms(gauge.key, at_ms)) for gauge in breached]
    return wording.stop_for(dated, estimate, at_ms, None).keys


def _limits_by_project(
    view: View, preset: str | None, changes: Mapping[str, float | None]
) -> Callable[[str], Limits]:
    @cache
    def limits_in(project: str) -> Limits:
        if preset:
            settings = Settings(dict(PRESETS[preset]))
        else:
            settings = layers.load(view.paths, view.env, project or None)
        settings.values.update(changes)
        if "limits.day_usd" in changes:
            settings.values[SUBSCRIBER_DAY] = changes["limits.day_usd"]
        state = SessionState("", settings)
        state.subscriber = view.state.subscriber
        found = {key: gauges.limit_of(state, key, view.now_ms)[0] for key in LIMITS}
        return {key: limit for key, limit in found.items() if limit is not None}

    return limits_in
