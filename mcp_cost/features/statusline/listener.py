"""The compact line that the relay shows under the prompt."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener

# Nobody waits on these. In the thick of a step, the line is drawn once a second at most.
_AT_REST = (events.SessionStart, events.Command, events.TurnEnd)
_REDRAW_MS = 1000


class StatusLine(Listener):
    def on_event(self, check: Check) -> None:
        if check.at(events.Response):
            memory = check.memory("status_line")
            if abs(check.now_ms - memory.get("drawn_ms", 0)) >= _REDRAW_MS:
                memory["drawn_ms"] = check.now_ms

    def finish(self, check: Check) -> None:
        state = check.state
        due = state.features.get("status_line", {}).get("drawn_ms") == check.now_ms
        held = isinstance(check.event, events.Spend) and check.event.ticket == state.queue.first
        if state.can.draws and (due or held or check.at(*_AT_REST) or check.answer.refuse):
            from mcp_cost.features.statusline import words

            wanted = check.settings["status_line.compact"] and check.mode != "off"
            wanted = wanted and not words.is_drawn(check.paths)
            check.answer.status_line = words.compact(check) if wanted else ""


LISTENER = StatusLine()
