"""The pace as data and in words. A person reads about the allowance; advice is for the model."""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.core import windows as pace
from mcp_cost.core.windows import ANOTHERS, CONTEXT, LENGTH_MS, MEASURED, Window
from mcp_cost.errors import UserError
from mcp_cost.features.pace import RESERVE, claude_files
from mcp_cost.features.pace.survey import Survey
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Status
from mcp_cost.text import plural, printable

SLOW_DOWN = (
    "To make it last: run fewer subagents, give routine work to a cheaper model, keep reads and "
    "output small, and leave optional work. Tell the user, and go on with the task."
)
NO_SUBAGENT = "No subagent may start."
_DAYS = ("a day", "two days", "three days", "four days", "five days", "six days")


def current_pace(view: View, task_size: str = "medium", **options: Any) -> dict[str, Any]:
    survey = _survey(view, task_size, **options)
    return _as_data(survey, survey.windows(), task_size)


def slash(view: View, arguments: str) -> str:
    return render(view, arguments.lower() or "medium")


def render(view: View, task_size: str = "medium", **options: Any) -> str:
    survey = _survey(view, task_size, **options)
    windows = [window for window in survey.windows() if window.key != CONTEXT]
    found = _as_data(survey, windows, task_size)
    lines = [line for line in (found["outlook_summary"], found["summary"]) if line]
    if (cap := found["enforced_max_subagents"]) is not None:
        lines.append(f"Only {plural(cap, 'subagent')} may run at once." if cap else NO_SUBAGENT)
    if windows:
        rows: list[tuple[str, ...]] = [("Window", "Left", "Resets", "Runs out", "Signal")]
        rows += [_row(view, window) for window in windows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    if found["notes"]:
        lines += ["", *(printable(note, 400) for note in found["notes"])]
    return "\n".join(lines)


def status(view: View) -> Status:
    """The allowance opens the page, the week first."""
    survey = Survey(view)
    windows = survey.windows()
    found = _as_data(survey, windows, "medium")
    brief = ("mode", "signal_quality", "governing_window", "max_subagents", "outlook")
    known = [w for w in windows if w.remaining is not None and w.doubt != ANOTHERS]
    known = sorted((w for w in known if w.key != CONTEXT), key=lambda w: w.key != pace.WEEKLY)
    above = [sentence(standing(view, w)) for w in known if w.key in pace.ALLOWANCES]
    below = []
    if governing := pace.tightest(known):
        mode, said = pace.mode_of(governing), governing.key in pace.ALLOWANCES
        below = [f"Pace is {mode}." if said else headline(view, mode, governing)]
    if telling := pace.outlook(known)[1]:
        (above if telling.key in pace.ALLOWANCES else below).append(outlook(view, telling))
    return Status({"pace": {one: found[one] for one in brief}}, above, below)


def _survey(view: View, task_size: str, *, look_up_plan: bool = False, **options: Any) -> Survey:
    """`look_up_plan` reads Claude Code's config anew; else what a session last found is used."""
    if task_size not in pace.TASK_SIZES:
        raise UserError(f"{task_size[:40]!r} is not one of {', '.join(pace.TASK_SIZES)}.")
    wanted = options.get("estimate", True) and options.get("detect_plan", True)
    if look_up_plan and wanted and claude_files.detects_plan(view):
        claude_files.look_up_plan(view)
    return Survey(view, **options)


def _as_data(survey: Survey, windows: list[Window], task_size: str) -> dict[str, Any]:
    view, (verdict, telling) = survey.view, pace.outlook(windows)
    governing = pace.tightest(windows, task_size)
    mode = pace.mode_of(governing, task_size)
    cap = pace.subagent_cap(windows) if view.binds() else None
    doubts = [
        f"The {window.name} is uncertain: {window.doubt}. Calibrate to firm it up."
        for window in windows
        if window.doubt not in ("", ANOTHERS)
    ]
    if any(window.stale and window.quality != pace.PLAN_DEFAULT for window in windows):
        doubts.append("A window with no recent, sound figure has no outlook and is not enforced.")
    return {
        "mode": mode,
        "signal_quality": governing.quality if governing else pace.NO_SIGNAL,
        "governing_window": governing.key if governing else None,
        "summary": headline(view, mode, governing, task_size),
        "outlook": verdict,
        "outlook_summary": outlook(view, telling) if telling else None,
        "task_size": task_size,
        **pace.advice_for(mode, task_size)._asdict(),
        "enforced_max_subagents": cap[0] if cap else None,
        "reserve_percent": view.settings[RESERVE],
        "plan": survey.plan or None,
        "windows": {window.key: _describe(window) for window in windows},
        "notes": [*survey.notes, *doubts],
    }


def _row(view: View, window: Window) -> tuple[str, ...]:
    def away(at_ms: int | None) -> str:
        return f"in {clock.show_duration(at_ms - view.now_ms)}" if at_ms else ""

    remaining, out_ms = window.remaining, window.runs_out_ms
    runs_out = "now" if remaining == 0 or out_ms == view.now_ms else away(out_ms)
    if window.outlook == pace.ON_TRACK:
        runs_out = "after the reset" if out_ms else "too close to tell"
    return (
        printable(window.name, 40),
        "unknown" if remaining is None else percent(remaining),
        away(window.resets_ms),
        runs_out,
        pace.NO_SIGNAL if remaining is None else window.quality,
    )


def _describe(window: Window) -> dict[str, Any]:
    remaining, resets_ms, runs_out_ms = window.remaining, window.resets_ms, window.runs_out_ms
    found = {
        "remaining_percentage": None if remaining is None else round(remaining, 2),
        "resets_at": clock.iso(resets_ms) if resets_ms else None,
        "signal_quality": pace.NO_SIGNAL if remaining is None else window.quality,
        "source": window.source,
        "uncertain": bool(window.doubt),
        "applies": window.applies,
        "runs_out_at": clock.iso(runs_out_ms) if runs_out_ms else None,
        "runs_out_before_reset": None if window.outlook == pace.UNKNOWN else not window.lasts,
        "outlook": window.outlook,
    }
    if window.key in LENGTH_MS:
        found["budget_weighted_tokens"] = window.size or None
    return {**found, "model": window.model} if window.model else found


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
    if window is None:
        return "Pace is unknown: there is no figure yet for any allowance or limit."
    sized = "" if task_size == "medium" else f" for this {task_size} task"
    return f"Pace is {mode}{sized}: {standing(view, window)}."


def outlook(view: View, window: Window) -> str:
    """`At this pace the week runs out on Thursday, two days early.`"""
    name, out_ms = "week" if window.key == pace.WEEKLY else window.name, window.runs_out_ms
    if not window.remaining:
        return f"The {name} is used up."
    if window.is_at_reserve:
        return f"The {name} is down to your reserve."
    if out_ms is None:
        return f"At this pace the {name} will be close; it is too early to tell."
    if window.lasts:
        return f"At this pace the {name} lasts until it resets."
    ends = "reaches your reserve" if window.reserve else "runs out"
    early = _span((window.resets_ms or 0) - out_ms)
    return f"At this pace the {name} {ends} {_when(view, out_ms)}, {early} early."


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


def advice(mode: str, cap: int | None) -> str:
    how = pace.advice_for(mode)
    enforced = " (enforced)" if cap == how.max_subagents else ""
    text = (
        f"Exploration: {how.exploration}. Subagents at once: {how.max_subagents}{enforced}. "
        f"Validation: {how.validation}. Broad refactor: {how.broad_refactor}. "
        f"Checkpoint: {how.checkpoint}."
    )
    if cap not in (None, how.max_subagents):
        text += f" The most subagents that can run at once is {cap} (enforced)."
    return text
