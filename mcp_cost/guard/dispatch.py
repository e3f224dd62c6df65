"""What the guard does for each event, under the store's write lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcp_cost import manifest
from mcp_cost.core import events
from mcp_cost.guard import between, gate, listeners, metering, spawns, tools
from mcp_cost.guard.check import Check, heed_resume
from mcp_cost.ledger import sessions


def dispatch(check: Check) -> None:
    state, event = check.state, check.event
    heed_resume(check.db, state)
    state.tally.launch(event.launched)
    if event.withdrawn:
        metering.release(check, event.withdrawn)
    state.queue.drop_the_silent(check.now_ms)
    if isinstance(event, events.Response):
        metering.settle(check, event)
    for ticket in list(state.tally.flights) if state.ended else state.tally.expired(check.now_ms):
        metering.release(check, ticket)
    metering.take_report(check)
    state.step.hear_from(check.agent, check.now_ms)
    listeners.ask(check, lambda listener: listener.on_event(check))
    if handler := (_GATED if state.can.gates else _BETWEEN).get(type(event)):
        handler(check, event)
    if isinstance(event, events.Spend) and check.answer.is_final:
        state.queue.leave(event.ticket)
    check.deliver_notes()


def _session_start(check: Check, start: events.SessionStart) -> None:
    if start.source == "fork":
        sessions.note_birth(check.db, check.state.session, check.now_ms)
    elif start.source == "compact" and not check.agent:
        sessions.note_compaction(check.db, check.state.session, check.now_ms)
        check.state.conversation.compact(check.now_ms)


_GATED: dict[type[events.Event], Callable[[Check, Any], object]] = {
    events.SessionStart: _session_start,
    events.Prompt: gate.on_prompt,
    # Loaded when used, so that the hooks for each tool call do not pay for it.
    events.Command: lambda *given: manifest.load("controls.slash:on_command")(*given),
    events.Request: gate.on_request,
    events.Response: lambda check, _: gate.restate_stop(check),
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
_BETWEEN: dict[type[events.Event], Callable[[Check, Any], object]] = {
    **_GATED,
    events.Prompt: between.on_prompt,
    events.ToolCall: between.on_tool,
    events.ToolResults: between.on_tool_results,
    events.AgentStart: between.on_agent_start,
    events.LoopEnd: between.on_loop_end,
    events.TurnEnd: between.on_loop_end,
}
