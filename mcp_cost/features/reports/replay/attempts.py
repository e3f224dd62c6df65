"""Walk through history, and give the core the standing that it would have had at each request.

The totals are the core's own tallies: asking the ledger for them each time would take minutes.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_cost.config.settings import Settings
from mcp_cost.core import estimate, events, periods, standing
from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.limits import LIMITS, MACHINE, PROJECT, Limit
from mcp_cost.core.session import Session
from mcp_cost.core.settle import FIRSTS, Tally
from mcp_cost.core.standing import Standing
from mcp_cost.features.reports import queries
from mcp_cost.features.reports.queries import SIDE_CALL_AGENT
from mcp_cost.features.reports.replay import timeline
from mcp_cost.ledger.view import View
from mcp_cost.store import decisions
from mcp_cost.store.charges import Charge
from mcp_cost.store.decisions import Decision

_SPAWNS = "subagents_per_step"
_SHARED = [row for row in LIMITS.values() if row.scope in (MACHINE, PROJECT)]


class Attempt(NamedTuple):
    """A request about to go out, or a subagent about to start."""

    family: Family
    event: events.Request | events.Spawn
    standing: Standing


class Family:
    """A session and the runs nested in it."""

    def __init__(self, session: str, project: str, state: Session) -> None:
        self.session, self.project, self.state = session, project, state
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


class Replay:
    def __init__(self, view: View, settings_in: Callable[[str], Settings], since_ms: int) -> None:
        """Only what was attempted from `since_ms` on is told of, but all spend counts."""
        self.view, self.settings_in, self.since_ms = view, settings_in, since_ms
        self.families: dict[str, Family] = {}
        self._roots, self._projects = timeline.roots(view.db), queries.projects(view.db)
        self._pasts: dict[str, Tally] = defaultdict(Tally)  # Each session's own last requests.
        self._compacted_ms: dict[str, int] = {}
        self._openings: list[tuple[int, int]] = []
        self._shared: dict[str | None, Tally] = defaultdict(Tally)  # By project; None for all.
        self._day_ends_ms: dict[str | None, int] = {}

    def attempts(self) -> Iterator[Attempt]:
        db = self.view.db
        # A refused request is in no transcript. Only the log tells that it was attempted.
        refusals = sorted(
            entry
            for entry in decisions.recent(db, decisions.MOST_KEPT)
            if entry.kind == "stop" or (entry.kind, entry.key) == ("denial", _SPAWNS)
        )
        prompts = map(_Prompt._make, timeline.prompts(db))
        merged: Iterator[_Prompt | Charge | Decision]
        merged = heapq.merge(prompts, timeline.charges(db), refusals, key=lambda e: e.at_ms)
        for event in merged:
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
                yield from self._end_step(family, event.at_ms)
        for family in self.families.values():
            yield from self._end_step(family, 0)

    def _family(self, session: str) -> Family:
        root = self._roots.get(session, session)
        if root not in self.families:
            project = self._projects.get(root, "")
            state = session_under(self.view, self.settings_in(project))
            self.families[root] = Family(root, project, state)
        return self.families[root]

    def _request(self, family: Family, charge: Charge) -> Iterator[Attempt]:
        session, agent, at_ms, usage = charge.session, charge.agent, charge.at_ms, charge.usage
        if agent == SIDE_CALL_AGENT:  # Gated as the main loop's next request would be.
            yield from self._attempt(family, session, "", at_ms, "")
            return
        past = self._pasts[session]
        own = past.samples.get(agent)
        if agent and not own:
            yield from self._spawn(family, agent, at_ms)
            if agent not in family.stopped_agents:
                family.state.step.count_spawn(None, at_ms)
        # The ledger dates only a session's last compaction, but each one shows in the next prompt.
        if own and not agent and 2 * usage.prompt < own[-1].usage.prompt:
            self._compacted_ms[session] = at_ms - 1
        yield from self._attempt(family, session, agent, at_ms, charge.model)
        if family.stopped or agent in family.stopped_agents:
            return
        if not past.samples:
            self._openings = [*self._openings[-2:], (at_ms, charge.cost)]
        past.remember(agent, own or [], Sample(at_ms, charge.model, usage))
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

    def _end_step(self, family: Family, at_ms: int) -> Iterator[Attempt]:
        # Weighed only now, as the spawns admitted before it had not answered when it was denied.
        if family.denied_ms:
            yield from self._spawn(family, "", family.denied_ms)
        family.state.step.begin(at_ms)
        family.step_loops, family.refusal, family.denied_ms = {}, None, 0

    def _spawn(self, family: Family, agent: str, at_ms: int) -> Iterator[Attempt]:
        if self._is_told(family, agent, at_ms):
            gauges = standing.measure(family.state, agent, at_ms, partial(self._recorded, family))
            yield Attempt(family, events.Spawn(agent=agent), Standing(at_ms, gauges, Estimate()))

    def _attempt(
        self, family: Family, session: str, agent: str, at_ms: int, model: str
    ) -> Iterator[Attempt]:
        if self._is_told(family, agent, at_ms):
            samples = self._pasts[session].samples
            own = samples.get(agent, ())
            others = ((), ()) if own else (samples.get(FIRSTS, ()), samples.get("", ()))
            compacted_ms = 0 if agent else self._compacted_ms.get(session, 0)
            loop = estimate.Loop(own, *others, compacted_ms=compacted_ms)
            found = estimate.next_request(loop, model, self.view.prices, at_ms)
            found = found if samples else estimate.opening(found, self._openings, at_ms)
            gauges = standing.measure(family.state, agent, at_ms, partial(self._recorded, family))
            yield Attempt(family, events.Request(agent=agent), Standing(at_ms, gauges, found))

    def _is_told(self, family: Family, agent: str, at_ms: int) -> bool:
        return at_ms >= self.since_ms and not (family.stopped or agent in family.stopped_agents)

    def _recorded(self, family: Family, row: Limit, began_ms: int, _: int | None) -> int:
        if row not in _SHARED:
            return 0  # The family's own tally has it.
        whose = family.project if row.scope == PROJECT else None
        return self._shared[whose].used(row, began_ms, "", 0)

    def _spend(self, family: Family, charge: Charge) -> None:
        cost, at_ms = charge.cost, charge.at_ms
        if family.stopped or charge.agent in family.stopped_agents:
            family.past[charge.agent if charge.agent in family.stopped_agents else None] += cost
            return
        standing.keep_totals(family.state, at_ms, lambda *_: 0)
        family.state.tally.add(cost, charge.output, charge.agent, at_ms)
        for whose in (None, charge.project):
            tally = self._shared[whose]
            if at_ms >= self._day_ends_ms.get(whose, 0):  # No period turns within a day.
                zone = self.view.settings.zone
                self._day_ends_ms[whose] = periods.period_bounds(periods.DAY, at_ms, zone)[1]
                for row in _SHARED:
                    tally.keep(row.key, standing.span(family.state, row, at_ms)[0])
            tally.add(cost, charge.output, "", at_ms)


def session_under(view: View, settings: Settings) -> Session:
    """A session of this user's that enforces the settings, whatever their mode."""
    state = Session("", Settings({**settings.values, "mode": "enforce", "paused_until": None}))
    state.conversation.bill_to(subscriber=view.state.conversation.subscriber)
    return state
