"""What the guard does for each event, under the store's write lock."""

from __future__ import annotations

from collections.abc import Callable

from mcp_cost import manifest
from mcp_cost.core import events
from mcp_cost.guard import between, gate, metering, parts, spawns, tools
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import heed_resume
from mcp_cost.store import sessions


def dispatch(turn: Turn) -> None:
    state, event = turn.state, turn.event
    heed_resume(turn.db, state)
    state.tally.launch(event.launched)
    if event.withdrawn:
        metering.release(turn, event.withdrawn)
    state.line.drop_the_silent(turn.now_ms)
    if isinstance(event, events.Response):
        metering.settle(turn, event)
    for ticket in list(state.tally.flights) if state.ended else state.tally.expired(turn.now_ms):
        metering.release(turn, ticket)
    metering.take_report(turn)
    state.step.hear_from(turn.agent, turn.now_ms)
    parts.ask(turn, lambda part: part.on_event(turn))
    if handler := (_GATED if state.can.gates else _BETWEEN).get(type(event)):
        handler(turn, event)
    if isinstance(event, events.Spend) and turn.answer.is_final:
        state.line.leave(event.ticket)
    turn.deliver_notes()


def _session_start(turn: Turn, start: events.SessionStart) -> None:
    if start.source == "fork":
        sessions.note_birth(turn.db, turn.state.session, turn.now_ms)
    elif start.source == "compact" and not turn.agent:
        sessions.note_compaction(turn.db, turn.state.session, turn.now_ms)
        turn.state.conversation.compact(turn.now_ms)


_GATED: dict[type[events.Event], Callable[[Turn, Any], object]] = {
    events.SessionStart: _session_start,
    events.Prompt: gate.on_prompt,
    # Loaded when used, so that the hooks for each tool call do not pay for it.
    events.Command: lambda *given: manifest.load("guard.commands:on_command")(*given),
    events.Request: gate.on_request,
    events.Response: lambda turn, _: gate.restate_stop(turn),
    events.SideCall: gate.on_side_call,
    events.ToolCall: tools.on_tool,
    events.ToolResults: gate.on_tool_results,
    events.Spawn: spawns.on_spawn,
    events.AgentStart: spawns.on_start,
    events.AgentEnd: spawns.on_end,
    events.LoopEnd: gate.on_loop_end,
    events.TurnEnd: gate.on_loop_end,
    events.Dialog: tools.on_dialog,
    events.DialogAnswer: tools.on_dialog_answer,
}
_BETWEEN: dict[type[events.Event], Callable[[Turn, Any], object]] = {
    **_GATED,
    events.Prompt: between.on_prompt,
    events.ToolCall: between.on_tool,
    events.ToolResults: between.on_tool_results,
    events.AgentStart: between.on_agent_start,
    events.LoopEnd: between.on_loop_end,
    events.TurnEnd: between.on_loop_end,
}
