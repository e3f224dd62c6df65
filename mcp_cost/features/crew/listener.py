"""`routing.enforce`: start a subagent on a cheaper model when the pace calls for it."""

from __future__ import annotations

from mcp_cost.core.events import Event, Spawn
from mcp_cost.core.windows import mode_now
from mcp_cost.features.crew import members, routing
from mcp_cost.guard import listeners
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener
from mcp_cost.text import printable


class Crew(Listener):
    def judge(self, check: Check, event: Event) -> None:
        if isinstance(event, Spawn) and members.are_there(check) and not check.is_quiet:
            _cap(check, event)


def _cap(check: Check, spawn: Spawn) -> None:
    agent_type = spawn.agent_type or "general-purpose"
    if check.answer.deny or agent_type == "fork":  # Claude Code ignores a fork's model.
        return
    mode = mode_now(listeners.windows(check))
    if mode not in routing.CAPS:
        return
    model = spawn.model or members.model_of(check, check.agent, agent_type, spawn.parent_model)
    cap = routing.cap_for(model, mode)
    if cap is None:
        return
    was = routing.tier_of(model) or "its own model"
    change = f"{printable(agent_type, 60)} on {cap} instead of {was}"
    why = f'The pace is {mode} and "routing.enforce" is on.'
    if check.binds():
        check.answer.subagent_model = cap
        text = f"Started {change}. {why}"
    else:
        text = f"Observing only; would have started {change}. {why}"
    check.log("notice", "routing.enforce", text)
    if check.first_time(f"tier:{check.state.step.step_ms}:{change}"):
        check.tell_user(text)


LISTENER = Crew()
