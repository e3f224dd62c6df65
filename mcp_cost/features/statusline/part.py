"""The compact line that the relay shows under the prompt."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn

# Nobody waits on these. In the thick of a step, the line is drawn once a second at most.
_AT_REST = (events.SessionStart, events.Command, events.TurnEnd)
_REDRAW_MS = 1000


class StatusLine(Part):
    def on_event(self, turn: Turn) -> None:
        if turn.at(events.Response):
            memory = turn.memory("status_line")
            if abs(turn.now_ms - memory.get("drawn_ms", 0)) >= _REDRAW_MS:
                memory["drawn_ms"] = turn.now_ms

    def finish(self, turn: Turn) -> None:
        state = turn.state
        due = state.parts.get("status_line", {}).get("drawn_ms") == turn.now_ms
        held = isinstance(turn.event, events.Spend) and turn.event.ticket == state.line.first
        if state.can.draws and (due or held or turn.at(*_AT_REST) or turn.answer.refuse):
            from mcp_cost.features.statusline import words

            wanted = turn.settings["status_line.compact"] and turn.stance != "off"
            wanted = wanted and not words.is_drawn(turn.paths)
            turn.answer.status_line = words.compact(turn) if wanted else ""


PART = StatusLine()
