"""Take the allowance's figures, tell the model the pace, cap its subagents, and keep the reserve.

The session's memory holds `told`, the mode that the model knows.
"""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core import windows as pace
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.pace import RESERVE, claude_files, readings, reserve, words
from mcp_cost.features.pace.survey import Survey
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener


class Pace(Listener):
    def prepare(self, check: Check) -> None:
        # A subscriber can sign in to another account between two prompts.
        prompted = check.at(events.Prompt) and check.state.conversation.subscriber
        due = prompted or check.at(events.SessionStart)
        if due and check.mode != "off" and claude_files.detects_plan(check):
            claude_files.look_up_plan(check)

    def on_event(self, check: Check) -> None:
        event = check.event
        if isinstance(event, events.SessionStart) and event.source == "compact":
            check.memory("pace").pop("told", None)  # The summary may have dropped it.
        readings.follow_login(check)
        if event.report:
            readings.take_report(check, event.report)

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        if not check.settings[RESERVE]:
            return None
        window = reserve.reached(check, Survey(check).allowance(check.event.model))
        return window and reserve.keep(check, window, words.standing(check, window))

    def judge(self, check: Check, event: events.Event) -> None:
        if isinstance(event, events.Spawn):
            _cap_subagents(check, event.model)

    def on_notices(self, check: Check) -> None:
        """The context is left out: it has notices of its own, and a compaction empties it."""
        survey = Survey(check)
        windows = [*survey.outlooks(), *survey.dollars(every=False)]
        for note in survey.notes:
            if check.first_time(f"pace:{note}"):
                check.tell_user(note)
        governing, memory = pace.tightest(windows), check.memory("pace")
        if governing and _is_about_to_be_measured(check, governing):
            return
        mode, lines = pace.mode_of(governing), []
        usual = pace.HEALTHY if mode == pace.UNKNOWN else mode  # Their advice is the same.
        if usual != memory.get("told", pace.HEALTHY):
            memory["told"] = usual
            cap = pace.subagent_cap(windows) if check.binds() else None
            lines = [words.headline(check, mode, governing), words.advice(mode, cap and cap[0])]
            check.log("notice", "pace", lines[0])
        outlook, window = pace.outlook(windows)
        period = window and (window.key, round((window.resets_ms or 0) / 1e7))
        if window and outlook == pace.TOO_FAST and check.first_time(f"too_fast:{period}"):
            sentence = words.outlook(check, window)
            lines.append(sentence if mode == pace.CRITICAL else f"{sentence} {words.SLOW_DOWN}")
            check.log("notice", "pace", sentence)
        if lines:
            check.tell_model("\n".join(lines))


def _is_about_to_be_measured(check: Check, window: pace.Window) -> bool:
    guessed = bool(window.doubt) and not check.state.tally.samples
    return check.state.can.gates and (guessed or reserve.awaits_a_figure(check, window))


def _cap_subagents(check: Check, model: str) -> None:
    cap = pace.subagent_cap(Survey(check).outlooks(model))
    if cap is None or len(check.state.step.at_work(check.now_ms)) < cap[0]:
        return
    most, window = cap
    reason = words.sentence(words.standing(check, window))
    reason += f" Only {most} subagent may run at once." if most else f" {words.NO_SUBAGENT}"
    advice = "Wait for it, or do the work directly." if most else "Do what is essential directly."
    if check.deny("pace", f"{reason} {advice}") and check.first_time(
        f"pace:{check.state.step.step_ms}"
    ):
        check.tell_user(f"{reason} /mcp-cost:pause switches the limits off.")


LISTENER = Pace()
