"""What the guard does for each event, under the store's write lock."""

from __future__ import annotations

import os
from collections.abc import Callable

from mcp_cost.core.session import HOOKS, RELAY
from mcp_cost.guard import metering, parts, requests, spawns, tools
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger.view import heed_resume
from mcp_cost.store import sessions


def dispatch(turn: Turn) -> None:
    state = turn.state
    state.seen_ms, state.ended = turn.now_ms, turn.name == "SessionEnd"
    heed_resume(turn.db, state)
    if turn.name == "Response":
        metering.settle(turn)
    metering.release_expired(turn)
    if state.way == RELAY:
        metering.take_reading(turn)
    elif not turn.agent:
        state.model = turn.text("model") or state.model
        window = turn.mapping("context_window").get("context_window_size")
        state.context_window = window if isinstance(window, int) else state.context_window
    spawns.on_activity(turn)
    parts.ask(turn, lambda part: part.on_event(turn))
    if handler := _HANDLERS.get(turn.name):
        handler(turn)
    turn.deliver_notes()


def _session_start(turn: Turn) -> None:
    source = turn.text("source")
    if source == "fork":
        turn.state.forked_ms = turn.now_ms
        sessions.note_birth(turn.db, turn.state.session, turn.now_ms)
    elif source == "compact" and not turn.agent:
        sessions.note_compaction(turn.db, turn.state.session, turn.now_ms)
        turn.state.context_tokens, turn.state.compacted_ms = None, turn.now_ms


def _tool_results(turn: Turn) -> None:
    if turn.state.way == HOOKS and not os.path.exists(turn.state.transcript):
        text = (
            "This session writes no transcript and this Claude Code cannot run the relay, "
            "so its spend is not being counted."
        )
        if turn.stance != "off" and turn.first_time("blind"):
            turn.tell_user(text)
            turn.log("error", "blind", text)
        if turn.settings["on_error"] == "block":
            turn.answer.block(turn.event, text)
    requests.on_tool_results(turn)


def _subagent_stop(turn: Turn) -> None:
    requests.on_loop_end(turn)
    if turn.state.way == HOOKS:
        spawns.on_end(turn)


def _session_end(turn: Turn) -> None:
    for ticket in list(turn.state.flights):
        metering.release(turn, ticket)
    if turn.state.way == RELAY:
        metering.take_reading(turn)  # With nothing in flight, all of the excess is real.


def _command(turn: Turn) -> None:
    from mcp_cost.guard import commands  # Rare, so the per-tool hooks do not pay for it.

    commands.on_command(turn)


_HANDLERS: dict[str, Callable[[Turn], None]] = {
    "SessionStart": _session_start,
    "UserPromptSubmit": requests.on_prompt,
    "UserPromptExpansion": _command,
    "PreToolUse": tools.on_tool,
    "PostToolBatch": _tool_results,
    "SubagentStart": spawns.on_start,
    "SubagentStop": _subagent_stop,
    "Stop": requests.on_loop_end,
    "PreCompact": requests.on_side_call,
    "Elicitation": tools.on_dialog,
    "ElicitationResult": tools.on_dialog,
    "SessionEnd": _session_end,
    # The relay's own.
    "Request": requests.on_request,
    "Spawn": spawns.on_spawn,
    "AgentEnd": spawns.on_end,
}
