"""Which sessions a set of limits would have stopped, by the gate that enforces them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.core import binding
from mcp_cost.core.decide import decide
from mcp_cost.core.limits import LIMITS, PRESETS
from mcp_cost.features.reports.replay.attempts import Family, Replay, session_under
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
            "limits": {key: LIMITS[key].from_units(limit) for key, limit in self.limits.items()},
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

    @cache
    def settings_in(project: str) -> Settings:
        if preset:
            settings = Settings({**PRESETS[preset], "timezone": view.settings["timezone"]})
        else:
            settings = layers.load(view.paths, view.env, project or None)
        for name, value in changes.items():
            settings.values[name] = settings.values[name.replace("limits.", "subscriber.")] = value
        return settings

    seen = set()
    stops: list[Interruption] = []
    subagent_stops: list[Interruption] = []
    for family, event, standing in Replay(view, settings_in, since_ms).attempts():
        seen.add(family.session)
        if not (stop := decide(event, family.state, standing).stop):
            continue
        at_ms, tally = standing.now_ms, family.state.tally
        if stop.alone:
            family.stopped_agents |= {event.agent} - {""}
            spent = tally.agent_spend.get(event.agent, 0)
            subagent_stops.append(Interruption(family, at_ms, stop.keys, event.agent, spent))
        else:
            family.stopped = True
            spent = tally.used(LIMITS["session_usd"], 0, "", at_ms)
            stops.append(Interruption(family, at_ms, stop.keys, None, spent))
    state = session_under(view, settings_in(""))
    found = {key: binding.limit_of(state, key, view.now_ms) for key in LIMITS}
    limits = {key: limit for key, limit in found.items() if limit is not None}
    return Outcome(limits, len(seen), stops, subagent_stops)
