"""Who really fills each place in the crew, and on which model an agent runs."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.apps.claude_code import APP, definitions
from mcp_cost.features.crew import routing
from mcp_cost.guard import facts
from mcp_cost.guard.check import View

_INHERITING = ("general-purpose", "claude", "Explore", "Plan", "workflow-subagent")


class Member(NamedTuple):
    role: str  # A key of `routing.CREW`.
    agent: str  # What the Agent tool calls it.
    model: str  # An alias or a model's id.


def are_there(view: View) -> bool:
    """The crew comes with Claude Code's plugin. A client that no guard knows may ask about it."""
    return view.state.app in ("", APP.name)


def filling(view: View, loop: str, role: str) -> Member:
    """An agent of the project's or the user's own takes the place of ours of that name."""
    if definitions.agent(view.paths, view.state.project, role) is None:
        return Member(role, routing.PREFIX + role, routing.CREW[role])
    return Member(role, role, model_of(view, loop, role) or routing.CREW[role])


def model_of(view: View, loop: str, agent_type: str, parent_model: str = "") -> str:
    """What the agent runs on when `loop` names no model for it; empty if that cannot be told."""
    if agent_type.startswith(routing.PREFIX):
        return routing.CREW.get(agent_type.removeprefix(routing.PREFIX), "")
    fields = definitions.agent(view.paths, view.state.project, agent_type)
    if fields is None and agent_type not in _INHERITING:
        return ""
    model = (fields or {}).get("model") or view.env.get("CLAUDE_CODE_SUBAGENT_MODEL")
    if model and model != "inherit":
        return model
    own = facts.samples(view, loop) if loop else []
    parent = own[-1].model if own else view.state.conversation.model
    return parent_model or parent or _last_model(view)


def _last_model(view: View) -> str:
    """The oldest command hooks are told no model."""
    main = facts.samples(view, "")
    return main[-1].model if main else ""
