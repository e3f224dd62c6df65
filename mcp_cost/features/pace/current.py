"""The `pace` answer, as data and as text."""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.core import windows as pace
from mcp_cost.core.windows import ANOTHERS, LENGTH_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace import RESERVE, forecast, words
from mcp_cost.features.pace import plan as account
from mcp_cost.features.pace.survey import Survey, detects_plan
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Status
from mcp_cost.text import printable


def current_pace(view: View, task_size: str = "medium", **options: Any) -> dict[str, Any]:
    return _as_data(_look(view, task_size, **options), task_size)


def slash(view: View, arguments: str) -> str:
    return render(view, arguments.lower() or "medium")


def render(view: View, task_size: str = "medium", **options: Any) -> str:
    look = _look(view, task_size, **options)
    found, (_, windows) = _as_data(look, task_size), look
    advice = words.advice(windows, found["enforced_max_subagents"], task_size)
    lines = [found["outlook_summary"]] if found["outlook_summary"] else []
    lines += [found["summary"], *(f"  {part}" for part in advice.rstrip(".").split(". "))]
    if windows:
        rows: list[tuple[str, ...]] = [("Window", "Left", "Resets", "Runs out", "Signal")]
        rows += [_row(view, window) for window in windows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    if found["notes"]:
        lines += ["", *(printable(note, 400) for note in found["notes"])]
    return "\n".join(lines)


def standing_lines(view: View) -> list[str]:
    """The allowance for `status`: the week first, and then whether it will last."""
    known = [w for w in Survey(view).outlooks() if w.remaining is not None and w.doubt != ANOTHERS]
    known.sort(key=lambda window: window.key != pace.WEEKLY)
    lines = [words.sentence(words.standing(view, window)) for window in known]
    window = pace.outlook(known)[1]
    return [*lines, words.outlook(view, window)] if window else lines


def _look(
    view: View,
    task_size: str,
    *,
    plan: str = "",
    detect_plan: bool = True,
    estimate: bool = True,
    look_up_plan: bool = False,
) -> tuple[Survey, list[pace.Window]]:
    """`look_up_plan` reads Claude Code's config anew; else what a session last found is used."""
    if task_size not in pace.TASK_SIZES:
        raise UserError(f"{task_size[:40]!r} is not one of {', '.join(pace.TASK_SIZES)}.")
    if look_up_plan and estimate and detect_plan and detects_plan(view):
        account.refresh(view)
    survey = Survey(view, plan=plan, detect_plan=detect_plan, estimate=estimate)
    return survey, survey.windows()


def _as_data(look: tuple[Survey, list[pace.Window]], task_size: str) -> dict[str, Any]:
    survey, windows = look
    view, (outlook, telling) = survey.view, pace.outlook(windows)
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
        "summary": _summary(view, windows, task_size),
        "outlook": outlook,
        "outlook_summary": words.outlook(view, telling) if telling else None,
        "task_size": task_size,
        **pace.way_for(mode, task_size)._asdict(),
        "enforced_max_subagents": cap[0] if cap else None,
        "reserve_percent": view.settings[RESERVE],
        "plan": survey.plan or None,
        "windows": {window.key: _describe(view, window) for window in windows},
        "notes": [*survey.notes, *doubts],
    }


def _summary(view: View, windows: list[pace.Window], task_size: str) -> str:
    own = pace.tightest((window for window in windows if window.key != "context"), task_size)
    text = words.headline(view, pace.mode_of(own, task_size), own, task_size)
    governing = pace.tightest(windows, task_size)
    if governing and pace.mode_of(governing, task_size) != pace.mode_of(own, task_size):
        full = words.percent(100 - (governing.remaining or 0))
        text += f" The context is {full} full, so the advice is tighter."
    return text


def _row(view: View, window: pace.Window) -> tuple[str, ...]:
    def away(at_ms: int | None) -> str:
        return f"in {clock.show_duration(at_ms - view.now_ms)}" if at_ms else ""

    remaining, out_ms = window.remaining, forecast.runs_out_ms(view, window)
    lasts = out_ms and window.resets_ms and out_ms >= window.resets_ms
    return (
        printable(window.name, 40),
        "unknown" if remaining is None else words.percent(remaining),
        away(window.resets_ms),
        "now" if remaining == 0 else "after the reset" if lasts else away(out_ms),
        pace.NO_SIGNAL if remaining is None else window.quality,
    )


def _describe(view: View, window: pace.Window) -> dict[str, Any]:
    remaining, resets_ms = window.remaining, window.resets_ms
    runs_out_ms = forecast.runs_out_ms(view, window)
    found = {
        "remaining_percentage": None if remaining is None else round(remaining, 2),
        "resets_at": clock.iso(resets_ms) if resets_ms else None,
        "signal_quality": pace.NO_SIGNAL if remaining is None else window.quality,
        "source": window.source,
        "uncertain": bool(window.doubt),
        "applies": window.applies,
        "runs_out_at": clock.iso(runs_out_ms) if runs_out_ms else None,
        "runs_out_before_reset": bool(runs_out_ms and resets_ms and runs_out_ms < resets_ms),
    }
    if window.key in pace.ALLOWANCES:
        found["outlook"] = window.outlook
    if window.key in LENGTH_MS:
        found["budget_weighted_tokens"] = window.size or None
    return {**found, "model": window.model} if window.model else found


def status(view: View) -> Status:
    found = current_pace(view)
    brief = ("mode", "signal_quality", "governing_window", "max_subagents", "outlook")
    return Status(
        {"pace": {one: found[one] for one in brief}}, standing_lines(view), _closing(view)
    )


def _closing(view: View) -> list[str]:
    found = Survey(view)
    window = pace.tightest([*found.allowance(), *found.dollars()])
    if window and window.key in pace.ALLOWANCES:  # Its figures open the page.
        return [] if window.doubt == pace.ANOTHERS else [f"Pace is {pace.mode_of(window)}."]
    return [words.headline(view, pace.mode_of(window), window)] if window else []
