"""Watch the context window, and carry unfinished work over to the next session.

The session's memory holds `stage`, the last one announced, `fresh` until its first prompt has
gone out, `written` once it may have a handoff of its own, and `left_ms`, the step in which the
user chose a fresh start.
"""

from __future__ import annotations

from mcp_cost.controls.context import context_use
from mcp_cost.core import events
from mcp_cost.core.step import Stop
from mcp_cost.features.handoff import compaction, saved
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Listener

_NEARING, _FULL = 1, 2


class Context(Listener):
    def on_event(self, check: Check) -> None:
        memory = check.memory("context")
        if isinstance(check.event, events.SessionStart):
            memory["fresh"] = check.event.source in ("startup", "clear")
        elif check.at(events.Request, events.ToolCall, events.TurnEnd):
            memory.pop("fresh", None)
        if check.stop:
            memory["written"] = True
        compaction.follow(check)
        # A last response calls no tools, so nothing else would see it.
        if check.at(events.TurnEnd, events.Breakdown) and not check.is_quiet:
            self.on_notices(check)

    def judge(self, check: Check, event: events.Event) -> Stop | None:
        if not isinstance(event, events.Prompt):
            return None
        # A finished agent's result is let through, since it cannot be sent again.
        if not check.settings["context.block"] or event.is_result:
            return None
        stage, standing = _stage(check)
        if stage < _FULL:
            return None
        check.memory("context").update(due_ms=check.now_ms, written=True)
        text = f"Stopped this prompt (context.block). {standing}\nType /clear or /compact to go on."
        return Stop(("context",), text, alone=True)

    def on_notices(self, check: Check) -> None:
        if check.agent:
            return
        memory, (stage, standing) = check.memory("context"), _stage(check)
        risen, memory["stage"] = stage > memory.get("stage", 0), stage
        if risen and stage == _FULL:
            memory.update(due_ms=check.now_ms, written=True)
            advice = "Finish the unit of work in hand"
            advice += ", then call checkpoint." if not saved.why_not(check) else "."
            check.notify("context", f"{standing} It is time to /clear or /compact.", advice)
        elif risen:
            check.notify("context", standing, "Keep reads and output small.")

    def finish(self, check: Check) -> None:
        state, event, memory = check.state, check.event, check.state.features.get("context", {})
        if saved.why_not(check) or state.nested or check.mode == "off":
            if check.at(events.SessionStart):  # What was written earlier still expires.
                saved.sweep(check)
            return
        stop = check.stop
        if stop and "loop" not in stop.keys:
            if check.answer.refuse:
                saved.write_at_stop(check, stop)
        elif memory.get("due_ms") == check.now_ms or (
            check.at(events.TurnEnd) and memory.get("written")
        ):
            if _stage(check)[0] == _FULL:
                saved.write_for_context(check)
            elif memory.get("left_ms") != state.step.step_ms:
                saved.withdraw(check)
        elif isinstance(event, events.Prompt) and not (check.answer.refuse or event.is_own_command):
            first = bool(memory.get("fresh"))
            if state.is_user(event) and (first or "hand" in event.text[:2000].lower()):
                from mcp_cost.features.handoff import delivery

                delivery.deliver(check, event.text, first=first)


def _stage(check: Check) -> tuple[int, str]:
    use = context_use(check)
    for stage, key in ((_FULL, "context.handoff_percent"), (_NEARING, "context.warn_percent")):
        mark = check.settings[key]
        if use.tokens and mark is not None and 100 * use.tokens >= mark * use.window:
            share = 100 * use.tokens // use.window
            return stage, f"The context is {share}% full ({use.tokens:,} of {use.window:,} tokens)."
    return 0, ""


def hands_over(view: View) -> bool:
    return not saved.why_not(view)


def start_afresh(check: Check) -> None:
    if hands_over(check):
        check.memory("context").update(written=True, left_ms=check.state.step.step_ms)
        saved.write_for_fresh_start(check)


LISTENER = Context()
