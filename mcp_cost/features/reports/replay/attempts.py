"""Walk through history, and tell what the gate would have known before each request.

The estimate is the guard's own, fed through the state that the relay pins. The sums are kept
here, in memory: asking a store for them at every request would take minutes on a long history.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core.decide import Estimate
from mcp_cost.core.estimate import SAMPLES
from mcp_cost.core.limits import PERIODS, RATE_WINDOW_MS, period_bounds
from mcp_cost.core.session import RELAY, SessionState
from mcp_cost.features.reports import queries
from mcp_cost.features.reports.queries import SIDE_CALL_AGENT
from mcp_cost.features.reports.replay import timeline
from mcp_cost.ledger import gauges
from mcp_cost.ledger.view import View
from mcp_cost.store import decisions
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import in_memory
from mcp_cost.store.decisions import Decision

SPAWNS = "subagents_per_step"


class Attempt(NamedTuple):
    """A request about to go out or, with no estimate, a subagent about to start."""

    family: Family
    agent: str
    at_ms: int
    used: dict[str, int]
    estimate: Estimate | None


class Family:
    """A session and the runs nested in it."""

    def __init__(self, session: str, project: str) -> None:
        self.session, self.project = session, project
        self.cost = self.output = self.step_cost = self.burn_cost = self.spawns = 0
        self.agent_cost: Counter[str] = Counter()
        self.burn: deque[tuple[int, int]] = deque()
        self.step_loops: dict[tuple[str, str], None] = {}  # Session and agent; the latest last.
        self.denied_ms = 0  # When the live guard denied a spawn in this step.
        self.refusal: Decision | None = None  # The live guard's stop of this step.
        # Set by the reader. What they went on to spend counts toward no limit.
        self.stopped = False
        self.stopped_agents: set[str] = set()
        self.past: Counter[str | None] = Counter()  # That spend, by agent; None for all of it.


class _Prompt(NamedTuple):
    at_ms: int
    session: str


class Rerun:
    def __init__(self, view: View, since_ms: int = 0) -> None:
        """Only what was attempted from `since_ms` on is told of, but all spend counts."""
        self.view, self.since_ms = view, since_ms
        self.families: dict[str, Family] = {}
        self._roots, self._projects = timeline.roots(view.db), queries.projects(view.db)
        self._scratch = in_memory()
        self._pins: dict[str, View] = {}
        self._calendar = _Calendar(view.settings.zone)

    def attempts(self) -> Iterator[Attempt]:
        db = self.view.db
        # A refused request is in no transcript. Only the log tells that it was attempted.
        refusals = sorted(
            entry
            for entry in decisions.recent(db, decisions.MOST_KEPT)
            if entry.kind == "stop" or (entry.kind, entry.key) == ("denial", SPAWNS)
        )
        prompts = map(_Prompt._make, timeline.prompts(db))
        events: Iterator[_Prompt | Charge | Decision]
        events = heapq.merge(prompts, timeline.charges(db), refusals, key=lambda e: e.at_ms)
        for event in events:
            family = self._family(event.session)
            if isinstance(event, Charge):
                if event.kind == "request" and not event.part:
                    yield from self._request(family, event)
                self._spend(family, event)
                if family.refusal:  # This was in flight at the stop, where its hold counted.
                    yield from self._refusal(family, family.refusal._replace(at_ms=event.at_ms))
            elif isinstance(event, Decision):
                yield from self._refusal(family, event)
            elif event.session == family.session:  # A nested run's prompt starts no step.
                yield from self._end_step(family)
        for family in self.families.values():
            yield from self._end_step(family)

    def _family(self, session: str) -> Family:
        root = self._roots.get(session, session)
        if root not in self.families:
            self.families[root] = Family(root, self._projects.get(root, ""))
        return self.families[root]

    def _pin(self, session: str) -> View:
        if session not in self._pins:
            view, state = self.view, SessionState(session, self.view.settings)
            state.way = RELAY
            self._pins[session] = View(self._scratch, view.paths, {}, view.prices, state, 0)
        return self._pins[session]

    def _request(self, family: Family, charge: Charge) -> Iterator[Attempt]:
        session, at_ms, usage = charge.session, charge.at_ms, charge.usage
        if charge.agent == SIDE_CALL_AGENT:  # Gated as the main loop's next request would be.
            yield from self._attempt(family, session, "", at_ms, "")
            return
        agent, samples = charge.agent, self._pin(session).state.samples
        if agent and agent not in samples:
            if self._is_told(family, agent, at_ms):
                yield Attempt(family, agent, at_ms, {SPAWNS: family.spawns}, None)
            family.spawns += agent not in family.stopped_agents
        # The ledger dates only a session's last compaction, but each one shows in the next prompt.
        if not agent and agent in samples and 2 * usage.prompt < samples[agent][-1][2].prompt:
            self._pin(session).state.compacted_ms = at_ms - 1
        yield from self._attempt(family, session, agent, at_ms, charge.model)
        if family.stopped or agent in family.stopped_agents:
            return
        if not samples:
            gauges.note_opening(self._scratch, at_ms, charge.cost)
        for loop in (agent, gauges.ANY_LOOP):
            samples[loop] = [*samples.get(loop, ())[1 - SAMPLES :], [at_ms, charge.model, usage]]
        family.step_loops.pop((session, agent), None)
        family.step_loops[session, agent] = None

    def _refusal(self, family: Family, entry: Decision) -> Iterator[Attempt]:
        """The log does not say which loop was refused, so each of the step's is tried."""
        if entry.kind == "denial":
            family.denied_ms = family.denied_ms or entry.at_ms
            return
        loops = [loop for loop in reversed(family.step_loops) if loop[1]]
        if entry.key != "subagent_usd":
            family.refusal = entry
            loops.insert(0, (entry.session, ""))
        for session, agent in loops:
            yield from self._attempt(family, session, agent, entry.at_ms, "")

    def _end_step(self, family: Family) -> Iterator[Attempt]:
        # Weighed only now, as the spawns admitted before it had not answered when it was denied.
        if family.denied_ms and self._is_told(family, "", family.denied_ms):
            yield Attempt(family, "", family.denied_ms, {SPAWNS: family.spawns}, None)
        family.step_cost = family.spawns = family.denied_ms = 0
        family.step_loops, family.refusal = {}, None

    def _is_told(self, family: Family, agent: str, at_ms: int) -> bool:
        return at_ms >= self.since_ms and not (family.stopped or agent in family.stopped_agents)

    def _attempt(
        self, family: Family, session: str, agent: str, at_ms: int, model: str
    ) -> Iterator[Attempt]:
        if not self._is_told(family, agent, at_ms):
            return
        while family.burn and family.burn[0][0] < at_ms - RATE_WINDOW_MS:
            family.burn_cost -= family.burn.popleft()[1]
        used = {
            "step_usd": family.step_cost,
            "session_usd": family.cost,
            "rate_usd_per_min": family.burn_cost,
            **self._calendar.used(at_ms, family.project),
            "session_output_tokens": family.output,
        }
        if agent:
            used["subagent_usd"] = family.agent_cost[agent]
        pin = self._pin(session)
        pin.now_ms = at_ms
        yield Attempt(family, agent, at_ms, used, gauges.next_request(pin, agent, model))

    def _spend(self, family: Family, charge: Charge) -> None:
        cost = charge.cost
        if family.stopped or charge.agent in family.stopped_agents:
            family.past[charge.agent if charge.agent in family.stopped_agents else None] += cost
            return
        family.cost += cost
        family.step_cost += cost
        family.output += charge.output
        family.agent_cost[charge.agent] += cost
        family.burn.append((charge.at_ms, cost))
        family.burn_cost += cost
        self._calendar.add(charge.at_ms, charge.project, cost)

    def resets_ms(self, key: str, at_ms: int) -> int | None:
        if key in PERIODS:
            return period_bounds(PERIODS[key], at_ms, self.view.settings.zone)[1]
        return at_ms + RATE_WINDOW_MS if key == "rate_usd_per_min" else None


class _Calendar:
    """Every session's spend in the current day, week and month. Time only moves forward."""

    def __init__(self, tz: tzinfo | None) -> None:
        self.tz = tz
        self.ends_ms = dict.fromkeys(PERIODS.values(), -FOREVER_MS)
        self.spent = dict.fromkeys(PERIODS.values(), 0)
        self.projects: dict[str, int] = defaultdict(int)

    def add(self, at_ms: int, project: str, cost: int) -> None:
        self._turn(at_ms)
        self.projects[project] += cost
        for period in self.spent:
            self.spent[period] += cost

    def used(self, at_ms: int, project: str) -> dict[str, int]:
        self._turn(at_ms)
        used = {key: self.spent[period] for key, period in PERIODS.items()}
        used["project_month_usd"] = self.projects[project]
        return used

    def _turn(self, at_ms: int) -> None:
        if at_ms < self.ends_ms["day"]:
            return
        if at_ms >= self.ends_ms["month"]:
            self.projects.clear()
        for period, end_ms in self.ends_ms.items():
            if at_ms >= end_ms:
                self.ends_ms[period] = period_bounds(period, at_ms, self.tz)[1]
                self.spent[period] = 0
