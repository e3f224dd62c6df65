"""Tell the model the pace, cap its subagents, and keep the user's reserve.

The session's memory holds `told`, the mode that the model knows.
"""

from __future__ import annotations

from collections.abc import Collection

from mcp_cost import clock
from mcp_cost.core import windows as pace
from mcp_cost.core.line import HEARTBEAT_MS, Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.pace import RESERVE, WAIT, words
from mcp_cost.features.pace.allowance import CLAUDE_CODE_NAMES
from mcp_cost.features.pace.survey import Survey
from mcp_cost.guard.turn import Turn


def announce(turn: Turn) -> None:
    """The context is left out: it has notices of its own, and a compaction empties it."""
    survey = Survey(turn)
    windows = [*survey.outlooks(), *survey.dollars()]
    for note in survey.notes:
        if turn.first_time(f"pace:{note}"):
            turn.tell_user(note)
    governing, memory = pace.tightest(windows), turn.memory("pace")
    mode, lines = pace.mode_of(governing), []
    if governing and governing.doubt and turn.state.can.gates and not turn.state.tally.samples:
        return  # The first response is about to bring a measurement.
    if mode != memory.get("told", pace.HEALTHY):
        memory["told"] = mode
        cap = pace.subagent_cap(windows) if turn.binds() else None
        lines = [words.headline(turn, mode, governing), words.advice(windows, cap and cap[0])]
        turn.log("notice", "pace", lines[0])
    outlook, window = pace.outlook(windows)
    period = window and (window.key, round((window.resets_ms or 0) / 1e7))
    if window and outlook == pace.TOO_FAST and turn.first_time(f"too_fast:{period}"):
        sentence = words.outlook(turn, window)
        lines.append(f"{sentence} {words.SLOW_DOWN}")
        turn.log("notice", "pace", sentence)
    if lines:
        turn.tell_model("\n".join(lines))


def cap_subagents(turn: Turn, model: str) -> None:
    cap = pace.subagent_cap(Survey(turn).outlooks(model))
    if cap is None or len(turn.state.step.at_work(turn.now_ms)) < cap[0]:
        return
    most, window = cap
    reason = words.sentence(words.standing(turn, window))
    reason += f" Only {most} subagent may run at once." if most else " No subagent may start."
    advice = "Wait for it, or do the work directly." if most else "Do what is essential directly."
    if turn.deny("pace", f"{reason} {advice}") and turn.first_time(
        f"pace:{turn.state.step.step_ms}"
    ):
        turn.tell_user(f"{reason} /mcp-cost:pause lifts this.")


def keep_reserve(turn: Turn) -> Stop | Wait | None:
    reserves = _reserves(turn.settings[RESERVE])
    window = pace.within_reserve(Survey(turn).allowance(turn.event.model), reserves)
    if window is None:
        return None
    text = (
        f"Stopped to keep {reserves[window.key]:g}% of your allowance in reserve: "
        f"{words.standing(turn, window)}.\n"
        f"To use the reserve, type /mcp-cost:pause or /mcp-cost:limit {RESERVE} off (lasting)."
    )
    stop, resets_ms = Stop((RESERVE,), text, window.resets_ms), window.resets_ms
    if not (resets_ms and window.key in waited_for(turn)):
        return stop
    until = clock.show_moment(resets_ms, turn.now_ms, turn.settings.zone)
    text = (
        f"Keeping {reserves[window.key]:g}% of the {window.name} in reserve: waiting until {until}"
    )
    return Wait(text, min(resets_ms - turn.now_ms, HEARTBEAT_MS), resets_ms, otherwise=stop)


def waited_for(turn: Turn) -> Collection[str]:
    """The windows at whose reserve work waits for the reset."""
    return _reserves(turn.settings[RESERVE]) if turn.settings[WAIT] and turn.binds() else ()


def _reserves(setting: float | dict[str, float | None] | None) -> dict[str, float]:
    if not isinstance(setting, dict):
        return dict.fromkeys(pace.ALLOWANCES, setting) if setting else {}
    # In rising order, so that of a window's two names the larger reserve is kept.
    given = sorted((percent, name) for name, percent in setting.items() if percent)
    return {CLAUDE_CODE_NAMES.get(name, name): percent for percent, name in given}
