"""Tell the model the pace, cap its subagents, and keep the user's reserve.

The session's memory holds `told`, the mode that the model knows.
"""

from __future__ import annotations

from collections.abc import Collection

from mcp_cost import clock
from mcp_cost.core import windows as pace
from mcp_cost.core.queue import HEARTBEAT_MS, Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.pace import RESERVE, WAIT, words
from mcp_cost.features.pace.allowance import CLAUDE_CODE_NAMES
from mcp_cost.features.pace.survey import Survey
from mcp_cost.guard.check import Check


def announce(check: Check) -> None:
    """The context is left out: it has notices of its own, and a compaction empties it."""
    survey = Survey(check)
    windows = [*survey.outlooks(), *survey.dollars()]
    for note in survey.notes:
        if check.first_time(f"pace:{note}"):
            check.tell_user(note)
    governing, memory = pace.tightest(windows), check.memory("pace")
    mode, lines = pace.mode_of(governing), []
    if governing and governing.doubt and check.state.can.gates and not check.state.tally.samples:
        return  # The first response is about to bring a measurement.
    if mode != memory.get("told", pace.HEALTHY):
        memory["told"] = mode
        cap = pace.subagent_cap(windows) if check.binds() else None
        lines = [words.headline(check, mode, governing), words.advice(windows, cap and cap[0])]
        check.log("notice", "pace", lines[0])
    outlook, window = pace.outlook(windows)
    period = window and (window.key, round((window.resets_ms or 0) / 1e7))
    if window and outlook == pace.TOO_FAST and check.first_time(f"too_fast:{period}"):
        sentence = words.outlook(check, window)
        lines.append(f"{sentence} {words.SLOW_DOWN}")
        check.log("notice", "pace", sentence)
    if lines:
        check.tell_model("\n".join(lines))


def cap_subagents(check: Check, model: str) -> None:
    cap = pace.subagent_cap(Survey(check).outlooks(model))
    if cap is None or len(check.state.step.at_work(check.now_ms)) < cap[0]:
        return
    most, window = cap
    reason = words.sentence(words.standing(check, window))
    reason += f" Only {most} subagent may run at once." if most else " No subagent may start."
    advice = "Wait for it, or do the work directly." if most else "Do what is essential directly."
    if check.deny("pace", f"{reason} {advice}") and check.first_time(
        f"pace:{check.state.step.step_ms}"
    ):
        check.tell_user(f"{reason} /mcp-cost:pause lifts this.")


def keep_reserve(check: Check) -> Stop | Wait | None:
    reserves = _reserves(check.settings[RESERVE])
    window = pace.within_reserve(Survey(check).allowance(check.event.model), reserves)
    if window is None:
        return None
    text = (
        f"Stopped to keep {reserves[window.key]:g}% of your allowance in reserve: "
        f"{words.standing(check, window)}.\n"
        f"To use the reserve, type /mcp-cost:pause or /mcp-cost:limit {RESERVE} off (lasting)."
    )
    stop, resets_ms = Stop((RESERVE,), text, window.resets_ms), window.resets_ms
    if not (resets_ms and window.key in waited_for(check)):
        return stop
    until = clock.show_moment(resets_ms, check.now_ms, check.settings.zone)
    text = (
        f"Keeping {reserves[window.key]:g}% of the {window.name} in reserve: waiting until {until}"
    )
    return Wait(text, min(resets_ms - check.now_ms, HEARTBEAT_MS), resets_ms, otherwise=stop)


def waited_for(check: Check) -> Collection[str]:
    """The windows at whose reserve work waits for the reset."""
    return _reserves(check.settings[RESERVE]) if check.settings[WAIT] and check.binds() else ()


def _reserves(setting: float | dict[str, float | None] | None) -> dict[str, float]:
    if not isinstance(setting, dict):
        return dict.fromkeys(pace.ALLOWANCES, setting) if setting else {}
    # In rising order, so that of a window's two names the larger reserve is kept.
    given = sorted((percent, name) for name, percent in setting.items() if percent)
    return {CLAUDE_CODE_NAMES.get(name, name): percent for percent, name in given}
