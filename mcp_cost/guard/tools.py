"""Judge tool calls, and hear the user's answer to our server's dialog."""

from __future__ import annotations

from mcp_cost.core.events import Dialog, DialogAnswer, ToolCall
from mcp_cost.guard import grants, parts
from mcp_cost.guard.turn import Turn
from mcp_cost.store import guards


def on_tool(turn: Turn, call: ToolCall) -> None:
    if call.is_own:
        guards.note_call(turn.db, call.id, turn.state.session, turn.agent, turn.now_ms)
    if call.schedules is not None:
        turn.state.step.schedule(call.schedules)
    if call.searches and turn.stop:
        turn.answer.deny = turn.stop.text
    parts.ask(turn, lambda part: None if turn.answer.deny else part.on_tool(turn, call))


def on_dialog(turn: Turn, dialog: Dialog) -> None:
    if not turn.state.nested and (asked := grants.read_question(dialog.message)):
        turn.state.leeway.open_dialog(*asked)


def on_dialog_answer(turn: Turn, answer: DialogAnswer) -> None:
    """Only the harness can say that the user accepted; a row in the store could be forged."""
    if key := turn.state.leeway.close_dialog(answer.accepted):
        turn.log("grant", key, f"Agreed to raise {key} past its ceiling.", "user")
