"""Which sessions a set of limits would have stopped, by the gate that enforces them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.core import binding
from mcp_cost.core.decide import decide
from mcp_cost.core.limits import LIMITS, PRESETS, SPAWNS
from mcp_cost.features.replay.attempts import Replay, enforcing, session_under
from mcp_cost.guard.check import View
from mcp_cost.money import dollars
from mcp_cost.spend.scope import Scope

Limits = dict[str, int]  # Those that are on, in the gate's units.


class Interruption(NamedTuple):
    session: str
    project: str
    at_ms: int
    keys: tuple[str, ...]  # The one that the stop message would name comes first.
    agent: str | None  # A subagent that was stopped alone, or never started; None for a session.
    spent: int  # By the session, or by that subagent, until then.
    later: Counter[str | None]  # `Family.past`, which goes on growing.

    @property
    def past(self) -> int:
        return self.later[self.agent]

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.session,
            "project": self.project,
            **({} if self.agent is None else {"agent": self.agent or None}),
            "at": clock.iso(self.at_ms),
            "limit": self.keys[0],
            "also": list(self.keys[1:]),
            "spent_usd": dollars(self.spent),
            "past_usd": dollars(self.past),
        }


class Replayed(NamedTuple):
    limits: Limits  # Before any project's own file.
    sessions: int
    stops: list[Interruption]
    subagent_stops: list[Interruption]

    @property
    def past(self) -> int:
        return sum(stop.past for stop in (*self.stops, *self.subagent_stops))

    def to_json(self) -> dict[str, Any]:
        return {
            "limits": {key: LIMITS[key].from_units(limit) for key, limit in self.limits.items()},
            "sessions": self.sessions,
            "stopped": len(self.stops),
            "past_usd": dollars(self.past),
            "stops": [stop.to_json() for stop in self.stops],
            "subagent_stops": [stop.to_json() for stop in self.subagent_stops],
        }


def replay(
    view: View, preset: str | None, changes: Mapping[str, float | None], scope: Scope
) -> Replayed:
    """Under a preset alone, or else the configured limits; with `changes` on top of either."""

    def limits_in(folder: str) -> tuple[Settings, Limits]:
        given = (
            PRESETS[preset] if preset else layers.load(view.paths, view.env, folder or None).values
        )
        settings = enforcing(view, given)
        for name, value in changes.items():
            settings.values[name] = settings.values[name.replace("limits.", "subscriber.")] = value
        state = session_under(view, settings)
        found = {key: binding.limit_of(state, key, view.now_ms) for key in LIMITS}
        return settings, {key: limit for key, limit in found.items() if limit is not None}

    @lru_cache(maxsize=512)
    def rules_in(folder: str) -> tuple[Settings, Limits]:
        settings, limits = limits_in(folder)
        return settings, {key: n for key, n in limits.items() if LIMITS[key].unit != SPAWNS}

    walk = Replay(view, rules_in, scope)
    stops: list[Interruption] = []
    subagent_stops: list[Interruption] = []
    for family, event, standing in walk.attempts():
        if not (stop := decide(event, family.state, standing).stop):
            continue
        at_ms, tally = standing.now_ms, family.state.tally
        what = (family.session, family.project, at_ms, stop.keys)
        if stop.alone:
            family.stopped_agents |= {event.agent} - {""}
            spent = tally.agent_spend.get(event.agent, 0)
            subagent_stops.append(Interruption(*what, event.agent, spent, family.past))
        else:
            family.stopped = True
            spent = tally.used(LIMITS["session_usd"], 0, "", at_ms)
            stops.append(Interruption(*what, None, spent, family.past))
    return Replayed(limits_in("")[1], len(walk.seen), stops, subagent_stops)
