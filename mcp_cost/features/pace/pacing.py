"""The guard's side of the pace.

The session's memory holds `readings`, its own last ones, and `told`, the mode the model knows.
"""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.core import events
from mcp_cost.core import windows as pace
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import LENGTH_MS
from mcp_cost.features.pace import queries, readings, words
from mcp_cost.features.pace.allowance import CLAUDE_CODE_NAMES, Reading
from mcp_cost.features.pace.survey import Survey
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View
from mcp_cost.store import charges

RESERVE = "pace.reserve_percent"


def take_readings(turn: Turn, shares: Iterable[events.Share]) -> None:
    pinned = turn.memory("pace").setdefault("readings", {})
    for given in shares:
        key, used = CLAUDE_CODE_NAMES.get(given.kind), given.percent
        if key and (used := readings.share(used)) is not None:
            resets_ms = readings.moment(given.resets)
            reading = Reading(key, used, resets_ms, turn.now_ms, "relay")
            if turn.at(events.Response):
                pinned[key] = list(reading)
                readings.record(turn.db, reading, turn.now_ms)
            elif key not in pinned:
                # A spawn can overtake its own response, but its figures can also predate /clear.
                kept = queries.readings(turn.db).get(key)
                if not (kept and reading.is_behind(kept)):
                    pinned[key] = list(reading)


def announce(turn: Turn) -> None:
    survey = Survey(turn)
    windows = survey.windows()
    for note in survey.notes:
        if turn.first_time(f"pace:{note}"):
            turn.tell_user(note)
    governing, memory = pace.tightest(windows), turn.memory("pace")
    mode = pace.mode_of(governing)
    if mode == memory.get("told", pace.HEALTHY):
        return
    if governing and governing.doubt and turn.state.can.gates and not turn.state.tally.samples:
        return  # The first response is about to bring a measurement.
    memory["told"] = mode
    cap = pace.subagent_cap(windows) if turn.binds() else None
    headline = words.headline(turn, mode, governing)
    turn.tell_model(f"{headline}\n{words.advice(pace.way_for(mode), cap[0] if cap else None)}")
    turn.log("notice", "pace", headline)


def cap_subagents(turn: Turn, model: str) -> None:
    cap = pace.subagent_cap(Survey(turn).allowance(model))
    if cap is None or len(turn.state.step.at_work(turn.now_ms)) < cap[0]:
        return
    most, window = cap
    reason = f"{words.standing(turn, window)}. "
    reason = reason[0].upper() + reason[1:]
    reason += f"Only {most} subagent may run at once." if most else "No subagent may start."
    advice = "Wait for it, or do the work directly." if most else "Do what is essential directly."
    if turn.deny("pace", f"{reason} {advice}") and turn.first_time(
        f"pace:{turn.state.step.step_ms}"
    ):
        turn.tell_user(f"{reason} /mcp-cost:pause lifts this.")


def keep_reserve(turn: Turn) -> Stop | None:
    reserve = turn.settings[RESERVE]
    window = pace.within_reserve(Survey(turn).allowance(turn.event.model), reserve)
    if window is None:
        return None
    text = (
        f"Stopped to keep {reserve:g}% of your allowance in reserve: "
        f"{words.standing(turn, window)}.\n"
        f"To use the reserve, type /mcp-cost:pause or /mcp-cost:limit {RESERVE} off (lasting)."
    )
    return Stop((RESERVE,), text, window.resets_ms)


def take_shares(view: View, limits: dict[str, Any]) -> None:
    """An idle session goes on showing what its last response said, so that dates the figures."""
    from mcp_cost.features.pace import state_file

    last = charges.latest(view.db, view.state.session, None, 1)
    at_ms = min(last[0].at_ms, view.now_ms) if last else view.now_ms
    for reading in state_file.windows_in(limits, at_ms, "status line", []):
        if reading.window in LENGTH_MS:
            readings.record(view.db, reading, view.now_ms, dated=bool(last))
