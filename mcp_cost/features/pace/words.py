"""The pace in words, for the model and the user."""

from __future__ import annotations

from collections.abc import Sequence

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.core import windows as pace
from mcp_cost.core.windows import MEASURED, Window
from mcp_cost.guard.check import View

SLOW_DOWN = (
    "To make it last: run fewer subagents, give routine work to a cheaper model, keep reads and "
    "output small, and leave optional work. Tell the user, and go on with the task."
)
_DAYS = ("a day", "two days", "three days", "four days", "five days", "six days")


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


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


def outlook(view: View, window: Window) -> str:
    """`At this pace the week runs out on Thursday, two days early.`"""
    name = "week" if window.key == pace.WEEKLY else window.name
    out_ms, resets_ms = window.runs_out_ms, window.resets_ms or 0
    if not window.remaining:
        return f"The {name} is used up."
    if (
        out_ms is None
        or out_ms >= resets_ms
        or (window.key, window.outlook) == (pace.SHORT, pace.ON_TRACK)
    ):
        return f"At this pace the {name} lasts until it resets."
    if window.outlook != pace.TOO_FAST:
        return f"At this pace the {name} will be close; it is too early to tell."
    early = _span(resets_ms - out_ms)
    return f"At this pace the {name} runs out {_when(view, out_ms)}, {early} early."


def _when(view: View, at_ms: int) -> str:
    now, then = (clock.local(ms, view.settings.zone) for ms in (view.now_ms, at_ms))
    days = (then.date() - now.date()).days
    if not days or at_ms - view.now_ms < 5 * HOUR_MS:
        return f"at about {clock.show_roughly(at_ms, view.settings.zone)}"
    return "tomorrow" if days == 1 else f"on {then:%A}" if days < 7 else f"on {then.day} {then:%B}"


def _span(span_ms: int) -> str:
    days, hours = round(span_ms / DAY_MS), round(span_ms / HOUR_MS)
    if hours >= 20:
        return _DAYS[days - 1] if days <= len(_DAYS) else f"{days} days"
    return f"{hours} hours" if hours > 1 else clock.show_duration(span_ms)


def advice(windows: Sequence[Window], cap: int | None, task_size: str = "medium") -> str:
    governing = pace.tightest(windows, task_size)
    mode = pace.mode_of(governing, task_size)
    way = pace.way_for(mode, task_size)
    enforced = " (enforced)" if cap == way.max_subagents else ""
    text = (
        f"Exploration: {way.exploration}. Subagents at once: {way.max_subagents}{enforced}. "
        f"Validation: {way.validation}. Broad refactor: {way.broad_refactor}. "
        f"Checkpoint: {way.checkpoint}."
    )
    if governing and governing.expiring and mode != pace.HEALTHY:
        text += f" But the {governing.name} resets before it can run out: do not hold back for it."
    if cap not in (None, way.max_subagents):
        text += f" The most subagents that can run at once is {cap} (enforced)."
    return text
