"""The `route` answer: who should do a task, what that costs, and whether it fits."""

from __future__ import annotations

from typing import Any

from mcp_cost.core.limits import LIMITS, MONEY
from mcp_cost.core.periods import WINDOW
from mcp_cost.core.windows import mode_now, way_for
from mcp_cost.features.crew import costs, members, routing
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.money import dollars, show_usd


def route(view: View, task: routing.Task, loop: str = "") -> dict[str, Any]:
    """`loop` is the subagent that asks, if one does."""
    step, *later = routing.steps(task)
    mode, member = mode_now(listeners.windows(view)), members.filling(view, loop, step.agent)
    notes, fits_pace = [], True
    if cap := routing.cap_for(member.model, mode):
        if view.settings["routing.enforce"] and view.binds():
            notes.append(f"The pace is {mode}, so it will be started on {cap}, not {member.model}.")
            member = member._replace(model=cap)
        else:
            notes.append(f'The pace is {mode}: pass model "{cap}", or put this off.')
            fits_pace = False
    if len(view.state.step.at_work(view.now_ms)) >= way_for(mode).max_subagents:
        notes.append(f"The {mode} pace leaves no room for another subagent now.")
        fits_pace = False

    cost = costs.expected(view, member, task.files)
    left, objections, fits_budget = _budget(view, cost)
    inline = _inline(view, loop, member, task.files)
    notes = [*objections, *notes]
    if inline and inline["cheaper"]:
        notes.append(inline["note"])
    notes = notes or ["Delegate it, with the files and facts that you already have."]
    if member.agent == member.role:
        notes.append(f"Use the user's own {member.agent}, not {routing.PREFIX}{member.role}.")
    return {
        "agent": member.agent,
        "model": member.model,
        "reason": step.reason,
        "then": [members.filling(view, loop, following.agent).agent for following in later],
        "expected_cost": {
            "median_usd": _rounded(cost.median),
            "p90_usd": _rounded(cost.p90),
            "basis": "ledger" if cost.runs else "prior",
            "runs": cost.runs,
        },
        "fits_budget": fits_budget,
        "remaining_usd": None if left is None else dollars(left),
        "fits_pace": fits_pace,
        "pace_mode": mode,
        "inline": inline and {name: inline[name] for name in ("cheaper", "usd", "delegated_usd")},
        "advice": " ".join(notes),
    }


def _budget(view: View, cost: costs.Expected) -> tuple[int | None, list[str], bool]:
    """What the tightest dollar limit has left, what to say of it, and whether the run fits."""
    # A subagent that does not exist yet has the whole of its own limit.
    left = {gauge.key: gauge.remaining for gauge in facts.measure(view, "new subagent")}
    notes = ["This step may start no more subagents."] * (left.get("subagents_per_step") == 0)
    fits = not notes
    # The rate limit's room comes back within minutes, so it bounds no total.
    totals = [
        (room, key)
        for key, room in left.items()
        if room is not None and LIMITS[key].unit == MONEY and LIMITS[key].period != WINDOW
    ]
    if not totals:
        return None, notes, fits
    room, key = min(totals)
    if cost.median > room:
        fits = False
        notes.append(f"{key} has {show_usd(room)} left: narrow the task or call request_budget.")
    elif cost.p90 > room:
        notes.append(f"{key} has {show_usd(room)} left, so a long run would be stopped.")
    return room, notes, fits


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
