"""Note whether the main loop is at work. The session's memory holds that as `busy`."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener


class Activity(Listener):
    def on_event(self, check: Check) -> None:
        if not check.agent and (busy := _is_at_work(check)) is not None:
            check.memory("watch")["busy"] = busy


def _is_at_work(check: Check) -> bool | None:
    """None if this event does not tell."""
    event = check.event
    if isinstance(event, events.Prompt) and not check.state.can.gates:
        return not event.is_own_command
    if check.at(events.Request, events.ToolCall, events.ToolResults):
        return None if events.is_early(event) else True
    begins = isinstance(event, events.SessionStart) and event.source != "compact"
    cancelled = isinstance(event, events.Response) and not (event.usage or event.answered)
    return False if begins or cancelled or check.at(events.TurnEnd, events.AgentEnd) else None


LISTENER = Activity()
