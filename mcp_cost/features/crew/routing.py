"""Which of the crew should do a task, and how dear a model the pace allows."""

from __future__ import annotations

from typing import NamedTuple

PREFIX = "mcp-cost:"
TIERS = ("haiku", "sonnet", "opus", "fable")  # Cheapest first.
CAPS = {"moderate": "opus", "low": "sonnet", "critical": "haiku"}
# The models that agents/*.md name.
CREW = {
    "quick": "haiku",
    "scout": "sonnet",
    "coder": "sonnet",
    "planner": "opus",
    "reviewer": "opus",
    "architect": "fable",
}
MOST_QUICK_FILES = 5
MOST_UNPLANNED_FILES = 3


class Task(NamedTuple):
    kind: str  # search, check, mechanical, implement, debug, plan, migrate or review
    target_known: bool
    files: int = 1
    subsystems: int = 1
    risk: str = "normal"
    planned: bool = False


class Assignment(NamedTuple):
    agent: str
    reason: str


def steps(task: Task) -> list[Assignment]:
    """Search before planning, plan before editing, review logic."""
    if task.kind == "search":
        return [Assignment("scout", "It only has to be found.")]
    if task.kind == "check":
        return [Assignment("quick", "Running a check takes no judgement.")]
    if task.kind == "review":
        return [Assignment("reviewer", "Logic needs a careful second reader.")]
    search = (
        [] if task.target_known else [Assignment("scout", "The target is not known: search first.")]
    )
    if task.kind == "plan":
        return [*search, _planning(task)]
    review = Assignment("reviewer", "New logic needs a second reader.")
    if task.kind == "mechanical":
        if task.risk == "high":
            return [
                *search,
                Assignment("coder", "It is mechanical, but a slip would be costly."),
                review,
            ]
        if task.files > MOST_QUICK_FILES:
            return [*search, Assignment("coder", "It is mechanical, but spread over many files.")]
        return [*search, Assignment("quick", "It is mechanical and its target is named.")]
    if task.planned:
        return [*search, Assignment("coder", "The plan is settled."), review]
    small = task.files <= MOST_UNPLANNED_FILES and task.subsystems == 1 and task.risk != "high"
    if task.kind == "implement" and small:
        return [
            *search,
            Assignment("coder", "It is clear and small enough to need no plan."),
            review,
        ]
    return [*search, _planning(task), Assignment("coder", "The plan is settled."), review]


def _planning(task: Task) -> Assignment:
    if task.kind == "migrate":
        return Assignment("architect", "A migration or wire contract needs a design first.")
    if task.subsystems > 1:
        return Assignment("architect", "Work across subsystems needs a design first.")
    return Assignment("planner", "It needs a plan, and stays inside one subsystem.")


def tier_of(model: str) -> str | None:
    """For an alias, or any provider's spelling of a model."""
    name = model.lower().replace("mythos", "fable")
    return next((tier for tier in TIERS if tier in name), None)


def cap_for(model: str, mode: str) -> str | None:
    """The tier that the pace lowers a model to, or None if the model may stay."""
    cap, tier = CAPS.get(mode), tier_of(model)
    # An unknown model may be a cheap one, which only the lowest cap is sure not to raise.
    rank = TIERS.index(tier) if tier else 1
    return cap if cap and rank > TIERS.index(cap) else None
