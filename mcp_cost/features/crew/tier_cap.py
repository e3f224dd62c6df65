"""Start a subagent on a cheaper model when the pace calls for it."""

from __future__ import annotations

from mcp_cost.claude import definitions
from mcp_cost.core.events import Spawn
from mcp_cost.core.windows import mode_now
from mcp_cost.features.crew import routing
from mcp_cost.guard import parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.text import printable

_INHERITING = ("general-purpose", "claude", "Explore", "Plan", "workflow-subagent")


def apply(turn: Turn, spawn: Spawn) -> None:
    agent_type = spawn.agent_type or "general-purpose"
    if turn.answer.deny or agent_type == "fork":  # Claude Code ignores a fork's model.
        return
    mode = mode_now(parts.windows(turn))
    if mode not in routing.CAPS:
        return
    model = spawn.model or _default_model(turn, agent_type, spawn.parent_model)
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


def _default_model(turn: Turn, agent_type: str, parent_model: str) -> str:
    """What the agent runs on when the call names no model; empty if that cannot be told."""
    if agent_type.startswith(routing.PREFIX):
        return routing.CREW.get(agent_type.removeprefix(routing.PREFIX), "")
    fields = definitions.agent(turn.paths, turn.state.project, agent_type)
    if fields is None and agent_type not in _INHERITING:
        return ""
    model = (fields or {}).get("model") or turn.env.get("CLAUDE_CODE_SUBAGENT_MODEL")
    if model and model != "inherit":
        return model
    own = gauges.samples(turn, turn.agent) if turn.agent else []
    parent = own[-1].model if own else turn.state.conversation.model
    return parent_model or parent or _last_model(turn)


def _last_model(turn: Turn) -> str:
    """The oldest command hooks are told no model."""
    main = gauges.samples(turn, "")
    return main[-1].model if main else ""
