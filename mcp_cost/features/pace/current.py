"""The `pace` answer."""

from __future__ import annotations

from mcp_cost import clock
from mcp_cost.core import windows as pace
from mcp_cost.core.windows import LENGTH_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace import forecast, words
from mcp_cost.features.pace import plan as account
from mcp_cost.features.pace.survey import Survey, detects_plan
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View


def current_pace(
    view: View,
    task_size: str = "medium",
    *,
    plan: str = "",
    detect_plan: bool = True,
    estimate: bool = True,
    look_up_plan: bool = False,
) -> dict[str, Any]:
    """`look_up_plan` reads Claude Code's config anew; else what a session last found is used."""
    if task_size not in pace.TASK_SIZES:
        raise UserError(f"{task_size[:40]!r} is not one of {', '.join(pace.TASK_SIZES)}.")
    if look_up_plan and estimate and detect_plan and detects_plan(view):
        account.refresh(view)
    survey = Survey(view, plan=plan, detect_plan=detect_plan, estimate=estimate)
    windows = survey.windows()
    governing = pace.tightest(windows, task_size)
    mode = pace.mode_of(governing, task_size)
    cap = pace.subagent_cap(windows) if view.binds() else None
    doubts = [
        f"The {window.name} is uncertain: {window.doubt}. Calibrate to firm it up."
        for window in windows
        if window.doubt
    ]
    return {
        "mode": mode,
        "signal_quality": governing.quality if governing else pace.NO_SIGNAL,
        "governing_window": governing.key if governing else None,
        "summary": words.headline(view, mode, governing, task_size),
        "task_size": task_size,
        **pace.way_for(mode, task_size)._asdict(),
        "enforced_max_subagents": cap[0] if cap else None,
        "reserve_percent": view.settings["pace.reserve_percent"],
        "plan": survey.plan or None,
        "windows": {window.key: _describe(view, window) for window in windows},
        "notes": [*survey.notes, *doubts],
    }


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
    if window.key in LENGTH_MS:
        found["budget_weighted_tokens"] = window.size or None
    return {**found, "model": window.model} if window.model else found
