"""What a run of one of the crew is likely to cost, and the same work done inline."""

from __future__ import annotations

import math
from typing import NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.core.usage import Usage
from mcp_cost.features.crew import routing
from mcp_cost.features.crew.members import Member
from mcp_cost.guard import facts
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges

HISTORY_MS = 90 * DAY_MS
MOST_RUNS = 50
LEAST_RUNS = 3
COLD_CONTEXT_TOKENS = 8000  # A subagent's prompt, its tools, CLAUDE.md and the brief.
PRIOR_P90_FACTOR = 3  # In requests.
MOST_PRIOR_REQUESTS = 60


class Shape(NamedTuple):
    requests: int
    per_file: int  # Further requests.
    added: int  # Tokens that each request adds to the context.
    output: int


# Judgement, not measurement.
PRIORS = {
    "quick": Shape(1, 1, 1000, 250),
    "scout": Shape(6, 1, 3000, 300),
    "coder": Shape(6, 3, 2500, 700),
    "planner": Shape(6, 1, 3500, 900),
    "reviewer": Shape(4, 1, 3500, 800),
    "architect": Shape(10, 1, 4000, 1200),
}
# The caller writes a brief, then reads the answer.
HANDOVER = Shape(2, 0, 700, 300)


class Expected(NamedTuple):
    median: int
    p90: int
    runs: int  # Zero for the prior.


def expected(view: View, member: Member, files: int) -> Expected:
    model, tier = _model_for(view, member.model), routing.tier_of(member.model)
    runs = charges.runs_of(view.db, member.agent, view.now_ms - HISTORY_MS, MOST_RUNS)
    costs = sorted(
        sum(
            # A run on another tier says how much work there is, but not what it costs on this one.
            row.cost
            if row.part or routing.tier_of(row.model) == tier
            else view.prices.price(model, row.usage, view.now_ms).cost
            for row in rows
        )
        for run, rows in runs.items()
        if view.state.step.running.get(run, 0) <= view.now_ms
    )
    if len(costs) >= LEAST_RUNS:
        median = (costs[len(costs) // 2] + costs[(len(costs) - 1) // 2]) // 2
        return Expected(median, costs[math.ceil(len(costs) * 9 / 10) - 1], len(costs))
    shape = _sized(member.role, files)
    long = shape._replace(requests=shape.requests * PRIOR_P90_FACTOR)
    return Expected(_cold(view, model, shape), _cold(view, model, long), 0)


def inline_and_delegated(
    view: View, loop: str, member: Member, files: int
) -> tuple[str, int, int] | None:
    """The caller's model and the price of the same work both ways, once the caller has a past."""
    own = facts.samples(view, loop)
    if not own:
        return None
    model, usage, shape = own[-1].model, own[-1].usage, _sized(member.role, files)
    handover = _warm(view, model, usage, HANDOVER)
    delegated = handover + _cold(view, _model_for(view, member.model), shape)
    return model, _warm(view, model, usage, shape), delegated


def _sized(role: str, files: int) -> Shape:
    shape = PRIORS[role]
    requests = min(MOST_PRIOR_REQUESTS, shape.requests + shape.per_file * files)
    return shape._replace(requests=requests)


def _cold(view: View, model: str, shape: Shape) -> int:
    first = Usage(output=shape.output, cache_write_5m=COLD_CONTEXT_TOKENS)
    rest = shape._replace(requests=shape.requests - 1)
    return view.prices.price(model, first, view.now_ms).cost + _warm(view, model, first, rest)


def _warm(view: View, model: str, last: Usage, shape: Shape) -> int:
    """Requests that follow `last` in its loop, each reading all before it from the cache."""
    hourly = shape.added if last.cache_write_1h else 0
    each = Usage(0, shape.output, 0, shape.added - hourly, hourly, 0, last.fast, last.us)
    contexts = (last.prompt + n * shape.added for n in range(shape.requests))
    return sum(
        view.prices.price(model, each._replace(cache_read=context), view.now_ms).cost
        for context in contexts
    )


def _model_for(view: View, name: str) -> str:
    """Claude Code takes an alias for the session's own model if that is of the tier."""
    tier = name.lower().removesuffix("[1m]")
    if tier not in routing.TIERS:
        return name
    if routing.tier_of(view.state.conversation.model) == tier:
        return view.state.conversation.model
    versions = [model for model in view.prices.table["models"] if model.startswith(f"{tier}-")]
    latest = max(versions, key=lambda model: [int(n) for n in model.split("-") if n.isdigit()])
    return f"claude-{latest}"
