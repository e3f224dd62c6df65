"""One session as a tree: its steps, and the subagents that each step started."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.guard.check import View
from mcp_cost.ledger import folders, sessions
from mcp_cost.ledger.db import Snapshot
from mcp_cost.money import dollars
from mcp_cost.spend import queries
from mcp_cost.spend.queries import SIDE_CALL_AGENT
from mcp_cost.spend.scope import Scope
from mcp_cost.spend.summary import Figures, Week, gaps_in, unpriced


class Subagent(NamedTuple):
    id: str
    type: str
    figures: Figures


class StepRow(NamedTuple):
    number: int
    figures: Figures  # Its subagents included.
    subagents: list[Subagent]  # Dearest first.

    @property
    def own_cost(self) -> int:
        return self.figures.cost - sum(agent.figures.cost for agent in self.subagents)

    def to_json(self, week: Week | None) -> dict[str, Any]:
        return {
            "key": str(self.number),
            "first_at": clock.iso(self.figures.first_ms),
            **self.figures.to_json(week),
            "subagents": [
                {"id": agent.id, "type": agent.type, **agent.figures.to_json()}
                for agent in self.subagents
            ],
        }


class Tree(NamedTuple):
    session: str
    project: str
    steps: list[StepRow]
    totals: Figures
    nested: dict[str, int]  # Runs started from it: they spend its budget, and report on their own.
    unpriced_models: list[str]
    week: Week | None
    gaps: list[str]

    @property
    def dearest_step(self) -> StepRow | None:
        return max(self.steps, key=lambda step: step.figures.cost, default=None)

    @property
    def dearest_subagent(self) -> Subagent | None:
        agents = (agent for step in self.steps for agent in step.subagents)
        return max(agents, key=lambda agent: agent.figures.cost, default=None)

    def leading(self, most: int) -> list[StepRow]:
        """The costliest steps, in the order they ran."""
        kept = sorted(self.steps, key=lambda step: -step.figures.cost)[:most]
        return sorted(kept, key=lambda step: step.number)

    def to_json(self) -> dict[str, Any]:
        step, agent = self.dearest_step, self.dearest_subagent
        return {
            "by": "step",
            "session": self.session,
            "project": self.project,
            "rows": [step.to_json(self.week) for step in self.steps],
            "dearest_step": str(step.number) if step else None,
            "dearest_subagent": agent.id if agent else None,
            "nested_runs": [{"session": s, "usd": dollars(n)} for s, n in self.nested.items()],
            "totals": self.totals.to_json(self.week),
            "unpriced_models": self.unpriced_models,
        }


def grow(view: View, scope: Scope, week: Week | None) -> Tree:
    db, session = view.db, scope.session or ""
    prompts, types = queries.prompts(db, session), sessions.agent_types(db, session)
    steps: dict[int, Figures] = defaultdict(Figures)
    agents: dict[str, Figures] = defaultdict(Figures)
    started_in: dict[str, int] = {}
    totals = Figures()

    def holders(agent: str, at_ms: int) -> list[Figures]:
        step = bisect_right(prompts, at_ms)
        if agent in ("", SIDE_CALL_AGENT):
            return [totals, steps[step]]
        # A subagent stays with the step that started it, even if it outlasts the next prompt.
        return [totals, steps[started_in.setdefault(agent, step)], agents[agent]]

    with Snapshot(db):
        cells, misses = queries.moments(db, scope), queries.misses(db, ["loop"], scope)
    for cell in cells:
        for figures in holders(cell.group[0], cell.first_ms):
            figures.add(cell)
    for miss in misses:
        for figures in holders(miss.group[0], miss.at_ms):
            figures.miss_cost += miss.cost(view.prices)

    subagents = defaultdict(list)
    for agent in sorted(agents, key=lambda agent: -agents[agent].cost):
        found = Subagent(agent, types.get(agent) or queries.UNKNOWN_TYPE, agents[agent])
        subagents[started_in[agent]].append(found)
    return Tree(
        session,
        folders.project_of(db, sessions.project(db, session)),
        [StepRow(n, steps[step], subagents[step]) for n, step in enumerate(sorted(steps), 1)],
        totals,
        queries.nested_costs(db, session),
        unpriced(view, totals),
        week,
        gaps_in(view, scope, totals),
    )
