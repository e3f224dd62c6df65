"""Judge tool calls, and hear the user's answer to our server's dialog."""

from __future__ import annotations

from mcp_cost.core.events import Dialog, DialogAnswer, ToolCall
from mcp_cost.guard import asking, listeners
from mcp_cost.guard.check import Check
from mcp_cost.ledger import guards


def on_tool(check: Check, call: ToolCall) -> None:
    if call.is_own:
        guards.note_call(check.db, call.id, check.state.session, check.agent, check.now_ms)
    if call.schedules is not None:
        check.state.step.schedule(call.schedules)
    if call.searches and check.stop:
        check.answer.deny = check.stop.text
    listeners.ask(
        check, lambda listener: None if check.answer.deny else listener.judge(check, call)
    )


def on_dialog(check: Check, dialog: Dialog) -> None:
    if not check.state.nested and (asked := asking.read_question(dialog.message)):
        check.state.overrides.open_dialog(*asked)


def on_dialog_answer(check: Check, answer: DialogAnswer) -> None:
    """Only the app can say that the user accepted; a row in the store could be forged."""
    if key := check.state.overrides.close_dialog(answer.accepted):
        check.log("grant", key, f"Agreed to raise {key} past its ceiling.", "user")
