"""Record what is in a session's context before any work, for `audit`."""

from __future__ import annotations

from mcp_cost.apps.claude_code.payloads import OWN_TOOL_PREFIX
from mcp_cost.core import events
from mcp_cost.features.audit import recorded
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener

# After a search, a deferred tool looks like one that is always loaded. So measure before it.
_MEASURE_BEFORE = ("ToolSearch", f"{OWN_TOOL_PREFIX}audit_plugins")


class Measuring(Listener):
    def on_event(self, check: Check) -> None:
        event = check.event
        if not check.state.can.draws:
            return
        if check.at(events.Request):
            check.answer.watched_calls.append(f"^({'|'.join(_MEASURE_BEFORE)}) ")
        elif isinstance(event, events.Breakdown):
            if check.memory("audit").pop("asked", None):  # Others ask too, later in the work.
                recorded.record(check, event.listing)
        elif isinstance(event, events.SessionStart) and event.source in ("resume", "fork"):
            check.memory("audit")["measured"] = True  # It has a past of searches.
        elif check.at(events.TurnEnd) or (
            isinstance(event, events.ToolCall) and event.tool in _MEASURE_BEFORE
        ):
            memory = check.memory("audit")
            if not (memory.get("measured") or check.agent or check.state.nested):
                memory["measured"] = memory["asked"] = check.answer.want_breakdown = True


LISTENER = Measuring()
