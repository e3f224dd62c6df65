"""The `route` answer: who should do a task, what that costs, and whether it fits."""

from __future__ import annotations

from typing import Any

from mcp_cost.controls import status
from mcp_cost.core.limits import AGENT, SPAWNS
from mcp_cost.core.windows import advice_for, mode_now
from mcp_cost.errors import UserError
from mcp_cost.features.crew import costs, members, routing
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.money import dollars, show_usd


def route(view: View, task: routing.Task, loop: str = "") -> dict[str, Any]:
    """`loop` is the subagent that asks, if one does."""
    if not members.are_there(view):
        raise UserError("These subagents are in Claude Code only. Go by `balance` and `pace`.")
    steps, mode = routing.steps(task), mode_now(listeners.windows(view))
    chain, notes, fits_pace = _at_this_pace(view, loop, steps, mode)
    each = [costs.expected(view, member, task.files) for member in chain]
    medians, p90s, runs = zip(*each)
    whole = costs.Expected(sum(medians), sum(p90s), min(runs))
    left, objections, fits_budget = _budget(view, whole, each)
    first, notes = chain[0], [*objections, *notes]
    inline = _inline(view, loop, first, task.files)
    if inline and inline["cheaper"]:
        notes.append(inline["note"])
    notes = notes or ["Delegate it, with the files and facts that you already have."]
    if first.agent == first.role:
        notes.append(f"Use the user's own {first.agent}, not {routing.PREFIX}{first.role}.")
    return {
        "agent": first.agent,
        "model": first.model,
        "reason": steps[0].reason,
        "then": [member.agent for member in chain[1:]],
        "expected_cost": _figures(whole),
        "steps": [
            {"agent": member.agent, "model": member.model, **_figures(cost)}
            for member, cost in zip(chain, each)
        ],
        "fits_budget": fits_budget,
        "remaining_usd": None if left is None else status.whole_cents(left),
        "fits_pace": fits_pace,
        "pace_mode": mode,
        "inline": inline and {name: inline[name] for name in ("cheaper", "usd", "delegated_usd")},
        "advice": " ".join(notes),
    }


def _at_this_pace(
    view: View, loop: str, steps: list[routing.Assignment], mode: str
) -> tuple[list[members.Member], list[str], bool]:
    """The agents as they would be started, what to say of that, and whether the pace allows it."""
    if len(view.state.step.at_work(view.now_ms)) >= advice_for(mode).max_subagents:
        fits, notes = False, [f"The {mode} pace leaves no room for another subagent now."]
    else:
        fits, notes = True, []
    chain = []
    for step in steps:
        member = members.filling(view, loop, step.agent)
        cap = routing.cap_for(member.model, mode)
        if cap and view.settings["routing.enforce"] and view.binds():
            was, member = member.model, member._replace(model=cap)
            notes.append(
                f"The pace is {mode}, so {member.role} will be started on {cap}, not {was}."
            )
        elif cap:
            fits = False
            if advice_for(mode).max_subagents:
                notes.append(
                    f'The pace is {mode}: pass model "{cap}" for {member.role}, or put this off.'
                )
        chain.append(member)
    return chain, notes, fits


def _budget(
    view: View, whole: costs.Expected, each: list[costs.Expected]
) -> tuple[int | None, list[str], bool]:
    """What the tightest dollar limit has left, what to say of it, and whether the chain fits."""
    notes, fits, first = [], True, status.tightest(view)
    rooms = [(first.left, first.key, whole)] if first else []
    # A subagent that does not exist yet has the whole of its own limit.
    for gauge in facts.measure(view, "new subagent"):
        if gauge.row.scope == AGENT and gauge.remaining is not None:
            rooms.append((gauge.remaining, gauge.key, max(each)))
        elif gauge.row.unit == SPAWNS and (more := gauge.remaining or 0) < len(each):
            fits = False
            notes.append(f"This step may start {f'only {more}' if more else 'no'} more subagents.")
    for room, key, cost in rooms:
        if cost.median > room:
            fits = False
            notes.append(
                f"{key} has {show_usd(room)} left: narrow the task or call request_budget."
            )
        elif cost.p90 > room:
            notes.append(f"{key} has {show_usd(room)} left, so a long run would be stopped.")
    return min((room for room, _, _ in rooms), default=None), notes, fits


def _figures(cost: costs.Expected) -> dict[str, Any]:
    return {
        "median_usd": _rounded(cost.median),
        "p90_usd": _rounded(cost.p90),
        "basis": "ledger" if cost.runs else "prior",
        "runs": cost.runs,
    }


def _inline(view: View, loop: str, member: members.Member, files: int) -> dict[str, Any] | None:
    compared = costs.inline_and_delegated(view, loop, member, files)
    if compared is None:
        return None
    model, inline, delegated = compared
    own, tier = routing.tier_of(model), routing.tier_of(member.model)
    if own and tier and routing.TIERS.index(own) < routing.TIERS.index(tier):
        note = f"Inline is cheaper, but only because you run on {own} and this calls for {tier}."
    elif member.role == "reviewer":
        note = "Inline is cheaper, but delegate if you wrote the diff."
    else:
        note = "Do it yourself: that is cheaper than a brief and a subagent's cold context."
    figures = {"usd": _rounded(inline), "delegated_usd": _rounded(delegated)}
    return {"cheaper": inline <= delegated, **figures, "note": note}


def _rounded(amount: int) -> float:
    return round(dollars(amount), 4)
