"""Watch the context window, and carry unfinished work over to the next session.

The session's memory holds `stage`, the last one announced, `fresh` until its first prompt has
gone out, `written` once it may have a handoff of its own, and `left_ms`, the step in which the
user chose a fresh start.
"""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.step import Stop
from mcp_cost.features.handoff import compaction, saved
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger.context import context_use
from mcp_cost.ledger.view import View

_NEARING, _FULL = 1, 2


class Context(Part):
    def on_event(self, turn: Turn) -> None:
        memory = turn.memory("context")
        if isinstance(turn.event, events.SessionStart):
            memory["fresh"] = turn.event.source in ("startup", "clear")
        elif turn.at(events.Request, events.ToolCall, events.TurnEnd):
            memory.pop("fresh", None)
        if turn.stop:
            memory["written"] = True
        compaction.follow(turn)
        # A last response calls no tools, so nothing else would see it.
        if turn.at(events.TurnEnd, events.Breakdown) and not turn.is_quiet:
            self.on_notices(turn)

    def on_prompt(self, turn: Turn, prompt: events.Prompt, by_user: bool) -> Stop | None:
        # A finished agent's result is let through, since it cannot be sent again.
        if not turn.settings["context.block"] or prompt.is_result:
            return None
        stage, standing = _stage(turn)
        if stage < _FULL:
            return None
        turn.memory("context").update(due_ms=turn.now_ms, written=True)
        text = f"Stopped this prompt (context.block). {standing}\nType /clear or /compact to go on."
        return Stop(("context",), text, alone=True)

    def on_notices(self, turn: Turn) -> None:
        if turn.agent:
            return
        memory, (stage, standing) = turn.memory("context"), _stage(turn)
        risen, memory["stage"] = stage > memory.get("stage", 0), stage
        if risen and stage == _FULL:
            memory.update(due_ms=turn.now_ms, written=True)
            advice = "Finish the unit of work in hand"
            advice += ", then call checkpoint." if not saved.why_not(turn) else "."
            turn.notify("context", f"{standing} It is time to /clear or /compact.", advice)
        elif risen:
            turn.notify("context", standing, "Keep reads and output small.")

    def hands_over(self, view: View) -> bool:
        return not saved.why_not(view)

    def before_fresh_start(self, turn: Turn) -> None:
        if self.hands_over(turn):
            turn.memory("context").update(written=True, left_ms=turn.state.step.step_ms)
            saved.write_for_fresh_start(turn)

    def finish(self, turn: Turn) -> None:
        state, event, memory = turn.state, turn.event, turn.state.parts.get("context", {})
        if saved.why_not(turn) or state.nested or turn.stance == "off":
            if turn.at(events.SessionStart):  # What was written earlier still expires.
                saved.sweep(turn)
            return
        stop = turn.stop
        if stop and "loop" not in stop.keys:
            if turn.answer.refuse:
                saved.write_at_stop(turn, stop)
        elif memory.get("due_ms") == turn.now_ms or (
            turn.at(events.TurnEnd) and memory.get("written")
        ):
            if _stage(turn)[0] == _FULL:
                saved.write_for_context(turn)
            elif memory.get("left_ms") != state.step.step_ms:
                saved.withdraw(turn)
        elif isinstance(event, events.Prompt) and not (turn.answer.refuse or event.is_own_command):
            first = bool(memory.get("fresh"))
            if state.is_user(event) and (first or "hand" in event.text[:2000].lower()):
                from mcp_cost.features.handoff import delivery

                delivery.deliver(turn, event.text, first=first)


def _stage(turn: Turn) -> tuple[int, str]:
    use = context_use(turn)
    for stage, key in ((_FULL, "context.handoff_percent"), (_NEARING, "context.warn_percent")):
        mark = turn.settings[key]
        if use.tokens and mark is not None and 100 * use.tokens >= mark * use.window:
            share = 100 * use.tokens // use.window
            return stage, f"The context is {share}% full ({use.tokens:,} of {use.window:,} tokens)."
    return 0, ""


PART = Context()
