"""Walk through history, and give the core the standing that it would have had at each request.

The totals are the core's own tallies: asking the ledger for them each time would take minutes.
Nearly every request is far from every limit, and is passed over on a quick upper bound.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.config.settings import Settings
from mcp_cost.core import estimate, events, standing
from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.limits import LIMITS, OUTPUT
from mcp_cost.core.periods import WINDOW, WINDOW_MS
from mcp_cost.core.session import Session
from mcp_cost.core.settle import FIRSTS
from mcp_cost.core.standing import Standing
from mcp_cost.features.replay import timeline
from mcp_cost.features.replay.family import SHARED, Family, Marks, SharedSpend
from mcp_cost.guard.check import View
from mcp_cost.ledger import decisions, folders
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.decisions import LogEntry
from mcp_cost.spend import queries
from mcp_cost.spend.queries import SIDE_CALL_AGENT
from mcp_cost.spend.scope import Scope

_SPAWNS = "subagents_per_step"
# For the folder that a session started in: its settings, and the marks that matter to the reader.
Rules = Callable[[str], tuple[Settings, Marks]]


class Attempt(NamedTuple):
    """A request about to go out, or a subagent about to start."""

    family: Family
    event: events.Request | events.Spawn
    standing: Standing


class Replay:
    def __init__(self, view: View, rules_in: Rules, scope: Scope) -> None:
        """Only what was attempted in the scope's time is told of, but all spend counts."""
        self.view, self.rules_in, self.scope = view, rules_in, scope
        self.seen: set[str] = set()  # The sessions that attempted anything in that time.
        db = view.db
        # A refused request is in no transcript. Only the log tells that it was attempted.
        self._refusals = sorted(
            entry
            for entry in decisions.recent(db, decisions.MOST_KEPT)
            if entry.kind == "stop" or (entry.kind, entry.key) == ("denial", _SPAWNS)
        )
        self._roots, self._started_in = timeline.roots(db), queries.start_folders(db)
        self._projects = folders.projects(db)
        self._families: dict[str, Family] = {}
        self._books = SharedSpend(view.state)
        self._openings: list[tuple[int, int]] = []
        self._blind: dict[tuple[str, int, bool], Estimate] = {}  # With no past, by model and day.

    def attempts(self) -> Iterator[Attempt]:
        """Each one that could reach one of its session's marks, and some that turn out not to."""
        db, families, books = self.view.db, self._families, self._books
        ends = timeline.ends(db, self._roots, self._refusals)
        streams: list[Any] = [timeline.prompts(db), timeline.charges(db), self._refusals, ends]
        for event in heapq.merge(*streams, key=attrgetter("at_ms")):
            root = self._roots.get(event.session, event.session)
            family = families.get(root) or self._open(root)
            if event.at_ms >= books.day_ends_ms:
                books.turn_day(event.at_ms)
            if type(event) is Charge:
                if event.kind == "request" and not event.part and not family.stopped:
                    yield from self._request(family, event)
                self._spend(family, event)
                if family.refusal:  # This was in flight at the stop, where its hold counted.
                    yield from self._refusal(family, family.refusal._replace(at_ms=event.at_ms))
            elif type(event) is LogEntry:
                yield from self._refusal(family, event)
            elif event.session == root:  # A nested run's prompt starts no step.
                # Weighed only now: the spawns admitted before it had not answered at the time.
                if family.denied_ms:
                    yield from self._spawn(family, "", family.denied_ms)
                if type(event) is timeline.End:
                    del families[root]
                else:
                    family.begin_step(event.at_ms)

    def _open(self, root: str) -> Family:
        folder = self._started_in.get(root, "")
        settings, marks = self.rules_in(folder)
        project = self._projects.get(folder, folder)
        self._families[root] = Family(root, project, session_under(self.view, settings), marks)
        return self._families[root]

    def _request(self, family: Family, charge: Charge) -> Iterator[Attempt]:
        session, agent, at_ms, usage = charge.session, charge.agent, charge.at_ms, charge.usage
        if agent == SIDE_CALL_AGENT:  # Gated as the main loop's next request would be.
            yield from self._attempt(family, session, "", at_ms, "")
            return
        past = family.pasts[session]
        own = past.samples.get(agent)
        if agent and not own:
            yield from self._spawn(family, agent, at_ms)
            if agent not in family.stopped_agents:
                family.state.step.count_spawn(None, at_ms)
        # The ledger dates only a session's last compaction, but each one shows in the next prompt.
        if own and not agent and 2 * usage.prompt < own[-1].usage.prompt:
            family.compacted_ms[session] = at_ms - 1
        yield from self._attempt(family, session, agent, at_ms, charge.model)
        if family.has_stopped(agent):
            return
        if not past.samples:
            self._openings = [*self._openings[-2:], (at_ms, charge.cost)]
        past.remember(agent, own or [], Sample(at_ms, charge.model, usage))
        if agent:
            family.step_loops.pop((session, agent), None)
            family.step_loops[session, agent] = None

    def _refusal(self, family: Family, entry: LogEntry) -> Iterator[Attempt]:
        """The log does not say which loop was refused, so each of the step's is tried."""
        if entry.kind == "denial":
            family.denied_ms = family.denied_ms or entry.at_ms
            return
        loops = list(reversed(family.step_loops))
        if entry.key != "subagent_usd":
            family.refusal = entry
            loops.insert(0, (entry.session, ""))
        for session, agent in loops:
            yield from self._attempt(family, session, agent, entry.at_ms, "")

    def _spawn(self, family: Family, agent: str, at_ms: int) -> list[Attempt]:
        if not self._is_told(family, agent, at_ms):
            return []
        return [self._weighed(family, events.Spawn(agent=agent), at_ms, Estimate())]

    def _attempt(
        self, family: Family, session: str, agent: str, at_ms: int, model: str
    ) -> list[Attempt]:
        if not self._is_told(family, agent, at_ms):
            return []
        samples, prices = family.pasts[session].samples, self.view.prices
        own = samples.get(agent, ())
        ceiling = own and own[-1].model == model and estimate.at_most(own, prices, at_ms)
        if ceiling and not self._is_near(family, agent, at_ms, *ceiling):
            return []
        worst_case = family.state.settings["worst_case"]
        if samples:
            others = ((), ()) if own else (samples.get(FIRSTS, ()), samples.get("", ()))
            compacted_ms = 0 if agent else family.compacted_ms.get(session, 0)
            loop = estimate.Loop(
                own, *others, compacted_ms=compacted_ms, cappable=True, worst_case=worst_case
            )
            found = estimate.next_request(loop, model, prices, at_ms)
        else:
            key = (model, at_ms // DAY_MS, worst_case)
            if key not in self._blind:
                loop = estimate.Loop(
                    hourly=family.state.conversation.subscriber, worst_case=worst_case
                )
                self._blind[key] = estimate.next_request(loop, model, prices, at_ms)
            found = estimate.opening(self._blind[key], self._openings, at_ms)
        most = max(found.worth_sending, found.bound(1))
        if not self._is_near(family, agent, at_ms, most, found.output):
            return []
        return [self._weighed(family, events.Request(agent=agent), at_ms, found)]

    def _is_told(self, family: Family, agent: str, at_ms: int) -> bool:
        if not self.scope.covers(at_ms) or family.has_stopped(agent):
            return False
        self.seen.add(family.session)
        return True

    def _is_near(self, family: Family, agent: str, at_ms: int, money: int, output: int) -> bool:
        tally = family.state.tally
        for key, mark in family.marks.items():
            row = LIMITS[key]
            if key in SHARED:
                used = self._books.used(family.project, row)
            else:
                used = tally.used(
                    row, at_ms - WINDOW_MS if row.period == WINDOW else 0, agent, at_ms
                )
            if used + (output if row.unit == OUTPUT else money) >= mark:
                return True
        return False

    def _weighed(
        self, family: Family, event: events.Request | events.Spawn, at_ms: int, found: Estimate
    ) -> Attempt:
        recorded = partial(self._books.used, family.project)
        gauges = standing.measure(family.state, event.agent, at_ms, recorded)
        return Attempt(family, event, Standing(at_ms, gauges, found))

    def _spend(self, family: Family, charge: Charge) -> None:
        cost, agent = charge.cost, charge.agent
        if family.has_stopped(agent):
            family.past[agent if agent in family.stopped_agents else None] += cost
            return
        family.state.tally.add(cost, charge.output, agent, charge.at_ms, charge.payer)
        self._books.add(self._projects.get(charge.project, charge.project), cost, charge.payer)


def enforcing(view: View, values: dict[str, Any]) -> Settings:
    """Settings that bind whatever their mode, on this user's calendar."""
    calendar = {name: view.settings[name] for name in ("timezone", "month_starts_on")}
    values = {"worst_case": view.settings["worst_case"], **values}
    return Settings({**values, **calendar, "mode": "enforce", "paused_until": None})


def session_under(view: View, settings: Settings) -> Session:
    state = Session("", settings)
    state.conversation.bill_to(subscriber=view.state.conversation.subscriber)
    return state
