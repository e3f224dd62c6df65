"""The answer to "why?": the two splits, and the sessions and steps that mattered."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.apps.reading import history_of
from mcp_cost.features.why import causes, splits
from mcp_cost.features.why.attribution import Piece, attribute
from mcp_cost.features.why.change import Change, compare
from mcp_cost.features.why.splits import Split, Splits
from mcp_cost.guard.check import View
from mcp_cost.ledger import causes as stored
from mcp_cost.ledger import folders, sessions
from mcp_cost.ledger.causes import OTHER, OUTPUT
from mcp_cost.ledger.db import Snapshot
from mcp_cost.money import dollars
from mcp_cost.spend import queries, words
from mcp_cost.spend.queries import SIDE_CALL_AGENT
from mcp_cost.spend.scope import Calendar, Scope
from mcp_cost.spend.summary import Figures, Week, summarise, weekly_allowance
from mcp_cost.text import plural

MOST_NAMED = 3
LONG_CONTEXT_TOKENS = 200_000


class CostlySession(NamedTuple):
    id: str
    project: str
    title: str
    cost: int
    advice: str


class CostlyStep(NamedTuple):
    session: str
    number: int  # As `report --session` counts them.
    at_ms: int
    cost: int  # With every later read of what it added to the context.
    advice: str


class Explanation(NamedTuple):
    total: Split
    session_count: int
    sessions: list[CostlySession]
    steps: list[CostlyStep]
    figures: Figures
    unpriced_models: Sequence[str]
    week: Week | None
    change: Change | None

    def to_json(self) -> dict[str, Any]:
        return {
            "usd": dollars(self.total.cost),
            "change": self.change and self.change.to_json(),
            "by_kind": {kind: dollars(cost) for kind, cost in self.total.by_kind.items()},
            "causes": causes_json(self.total.by_cause),
            "sessions": [
                {
                    "session": one.id,
                    "project": one.project,
                    "title": one.title,
                    "usd": dollars(one.cost),
                    "advice": one.advice,
                }
                for one in self.sessions
            ],
            "steps": [
                {
                    "session": step.session,
                    "step": step.number,
                    "first_at": clock.iso(step.at_ms),
                    "usd": dollars(step.cost),
                    "advice": step.advice,
                }
                for step in self.steps
            ],
            "unpriced_models": list(self.unpriced_models),
        }


def causes_json(by_cause: Mapping[str, int]) -> list[dict[str, Any]]:
    return [
        {"name": causes.wording(cause).name, "kind": causes.kind(cause), "usd": dollars(cost)}
        for cause, cost in by_cause.items()
    ]


def explain(view: View, scope: Scope, calendar: Calendar, found: Splits) -> Explanation:
    db, prices = view.db, view.prices
    summed = summarise(view, ["model"], scope, calendar, weekly_allowance(view))
    named, steps = [], list[CostlyStep]()
    folders.place(db)  # It may write, which a snapshot cannot.
    with Snapshot(db):
        for session in nlargest(MOST_NAMED, found.costs, key=found.costs.__getitem__):
            attributed = attribute(db, prices, session, scope)
            title = _title(view, session)
            advice = _for_session(splits.of_session(attributed))
            project = folders.project_of(db, sessions.project(db, session))
            named.append(CostlySession(session, project, title, found.costs[session], advice))
            # Steps are numbered from the session's start, whatever the scope.
            unbilled: list[Piece] = [(OTHER, c, 0, 0, 0) for c in attributed.own]
            steps += _steps(session, queries.prompts(db, session), attributed.pieces + unbilled)
    return Explanation(
        found.total,
        len(found.costs),
        named,
        nlargest(MOST_NAMED, steps, key=lambda step: step.cost),
        summed.totals,
        summed.unpriced_models,
        summed.week,
        compare(view, scope, calendar),
    )


def _title(view: View, session: str) -> str:
    history = history_of(sessions.app(view.db, session), view.env)
    own = (path for path in stored.files(view.db, session) if session in os.path.basename(path))
    return history.title(session, next(own, "")) if history else ""


def _for_session(split: Split) -> str:
    known = {cause: cost for cause, cost in split.by_cause.items() if causes.is_known(cause)}
    if not known:
        return "What filled its context is not known." if split.cost else "It cost nothing."
    cause = max(known, key=known.__getitem__)
    share, reads = known[cause] / split.cost, split.by_kind["cache_read"] / split.cost
    stands_out = share > 1 / 3 and cause != OUTPUT  # Any long session piles up output.
    if split.largest_context > LONG_CONTEXT_TOKENS and reads > 0.5 and not stands_out:
        return (
            f"{reads:.0%} went on re-reading a context of up to "
            f"{words.tokens(split.largest_context)} tokens: /compact or /clear sooner."
        )
    wording = causes.wording(cause)
    return f"{share:.0%} went on {wording.subject}: {wording.advice}."


def _steps(session: str, prompts: list[int], pieces: list[Piece]) -> Iterator[CostlyStep]:
    """A subagent stays with the step that started it. The main loop's prefix is no step's."""
    began: dict[str, int] = {}
    by_step: dict[int, list[Piece]] = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece[1].at_ms):
        cause, charge = piece[:2]
        if charge.session != session:
            continue  # A fork was born with it.
        step = bisect_right(prompts, charge.at_ms)
        if charge.agent not in ("", SIDE_CALL_AGENT):
            step = began.setdefault(charge.agent, step)
        if charge.agent or cause != causes.PREFIX:
            by_step[step].append(piece)
    for number, step in enumerate(sorted(by_step), 1):
        own = by_step[step]
        if any(cost for cause, *_, cost in own if causes.is_known(cause)):
            cost = sum(piece[4] for piece in own)
            yield CostlyStep(session, number, own[0][1].at_ms, round(cost), _for_step(own, cost))


def _for_step(pieces: list[Piece], whole: float) -> str:
    known = splits.summed((p[0], p[4]) for p in pieces if causes.is_known(p[0]))
    cause, cost = next(iter(known.items()))
    wording = causes.wording(cause)
    own = [piece for piece in pieces if piece[0] == cause]
    detail = ""
    if cause != OUTPUT and (tokens := round(sum(piece[2] for piece in own))):
        reads = max(own, key=lambda piece: piece[4])[3]
        again = f", re-read {plural(reads, 'time')}" if reads else ""
        detail = f" ({words.tokens(tokens)} tokens{again})"
    return f"{cost / whole:.0%} went on {wording.subject}{detail}: {wording.advice}."
