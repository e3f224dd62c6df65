"""Start a subagent on a cheaper model when the pace calls for it."""

from __future__ import annotations

from mcp_cost.core.events import Spawn
from mcp_cost.core.windows import mode_now
from mcp_cost.features.crew import members, routing
from mcp_cost.guard import parts
from mcp_cost.guard.turn import Turn
from mcp_cost.text import printable


def apply(turn: Turn, spawn: Spawn) -> None:
    agent_type = spawn.agent_type or "general-purpose"
    if turn.answer.deny or agent_type == "fork":  # Claude Code ignores a fork's model.
        return
    mode = mode_now(window for window in parts.windows(turn) if not window.expiring)
    if mode not in routing.CAPS:
        return
    model = spawn.model or members.model_of(turn, turn.agent, agent_type, spawn.parent_model)
    cap = routing.cap_for(model, mode)
    if cap is None:
        return
    was = routing.tier_of(model) or "its own model"
    change = f"{printable(agent_type, 60)} on {cap} instead of {was}"
    why = f'The pace is {mode} and "routing.enforce" is on.'
    if turn.binds():
        turn.answer.subagent_model = cap
        text = f"Started {change}. {why}"
    else:
        text = f"Observing only; would have started {change}. {why}"
    turn.log("notice", "routing.enforce", text)
    if turn.first_time(f"tier:{turn.state.step.step_ms}:{change}"):
        turn.tell_user(text)
