"""Judge tool calls, settings changes and budget dialogs."""

from __future__ import annotations

from mcp_cost.core.session import HOOKS
from mcp_cost.fields import text_of
from mcp_cost.guard import grants, parts, requests, spawns
from mcp_cost.guard.turn import OWN_SERVER, OWN_TOOL_PREFIX, Turn
from mcp_cost.store import guards


def on_tool(turn: Turn) -> None:
    state, tool, given = turn.state, turn.text("tool_name"), turn.mapping("tool_input")
    if tool.startswith(OWN_TOOL_PREFIX):
        guards.note_call(turn.db, turn.text("tool_use_id"), state.session, turn.agent, turn.now_ms)
    if tool in ("CronCreate", "ScheduleWakeup"):
        scheduled = requests.schedule_fingerprint(text_of(given, "prompt"))
        state.scheduled = [*state.scheduled[-99:], scheduled]
    if tool == "WebSearch" and state.stop and turn.stance == "enforce":
        turn.answer.deny = state.stop.text  # It makes a request that nothing else can gate.
        return
    parts.ask(turn, lambda part: None if turn.answer.deny else part.on_tool(turn))
    if tool in ("Agent", "Task") and state.way == HOOKS and not turn.answer.deny:
        spawns.admit(turn, text_of(given, "subagent_type"), text_of(given, "model"))


def on_dialog(turn: Turn) -> None:
    """Only Claude Code can say that the user accepted; a row in the store could be forged."""
    state = turn.state
    if turn.text("mcp_server_name") != OWN_SERVER or state.nested:
        return
    if turn.name == "Elicitation":
        if asked := grants.read_question(turn.text("message")):
            state.asked = [*state.asked[-9:], list(asked)]
    elif state.asked:
        # An answer does not name its question, so with several open it buys the least.
        accepted = turn.text("action") == "accept"
        asked_for = (min if accepted else max)(state.asked, key=lambda entry: entry[1])
        state.asked.remove(asked_for)
        if accepted:
            turn.log(
                "grant", asked_for[0], f"Agreed to raise {asked_for[0]} past its ceiling.", "user"
            )
            state.approved[asked_for[0]] = max(asked_for[1], state.approved.get(asked_for[0], 0))
