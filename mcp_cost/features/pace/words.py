"""The pace in words, for the model and the user."""

from __future__ import annotations

from mcp_cost import clock
from mcp_cost.core.windows import MEASURED, Way, Window
from mcp_cost.ledger.view import View


def percent(value: float) -> str:
    return f"{round(value, 1):g}%"


def standing(view: View, window: Window) -> str:
    """`18% of the 5-hour window is left; it resets at 17:00 (in 2h)`."""
    about = "" if window.quality == MEASURED else "about "
    text = f"{about}{percent(window.remaining or 0)} of the {window.name} is left"
    if window.resets_ms:
        moment = clock.show_moment(window.resets_ms, view.now_ms, view.settings.zone)
        text += f"; it resets at {moment}"
    return text


def headline(view: View, mode: str, window: Window | None, task_size: str = "medium") -> str:
    sized = "" if task_size == "medium" else f" for this {task_size} task"
    return f"Pace is {mode}{sized}: {standing(view, window) if window else 'there is no signal'}."


def advice(way: Way, cap: int | None) -> str:
    enforced = " (enforced)" if cap == way.max_subagents else ""
    return (
        f"Exploration: {way.exploration}. Subagents at once: {way.max_subagents}{enforced}. "
        f"Validation: {way.validation}. Broad refactor: {way.broad_refactor}. "
        f"Checkpoint: {way.checkpoint}."
    )
