"""Record what is in a session's context before any work, for `audit`."""

from __future__ import annotations

from mcp_cost.claude.payloads import OWN_TOOL_PREFIX
from mcp_cost.core import events
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger.view import View

# After a search, a deferred tool looks like one that is always loaded. So measure before it.
_MEASURE_BEFORE = ("ToolSearch", f"{OWN_TOOL_PREFIX}audit_plugins")


class Audit(Part):
    def on_event(self, turn: Turn) -> None:
        event = turn.event
        if not turn.state.can.draws:
            return
        if isinstance(event, events.Breakdown):
            if turn.memory("audit").pop("asked", None):  # Others ask too, later in the work.
                from mcp_cost.features.audit import breakdown

                breakdown.record(turn, event.listing)
        elif isinstance(event, events.SessionStart) and event.source in ("resume", "fork"):
            turn.memory("audit")["measured"] = True  # It has a past of searches.
        elif turn.at(events.TurnEnd) or (
            isinstance(event, events.ToolCall) and event.tool in _MEASURE_BEFORE
        ):
            memory = turn.memory("audit")
            if not (memory.get("measured") or turn.agent or turn.state.nested):
                memory["measured"] = memory["asked"] = turn.answer.want_breakdown = True

    def watched_calls(self, view: View) -> str:
        return f"^({'|'.join(_MEASURE_BEFORE)}) "


PART = Audit()
