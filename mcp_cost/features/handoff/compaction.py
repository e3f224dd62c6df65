"""Learn the size at which Claude Code will compact the context by itself.

Only its breakdown of the context says so, and that is too slow to ask for at every request.
"""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.usage import count
from mcp_cost.guard.check import Check

_ASK_EVERY_TOKENS = 50_000


def follow(check: Check) -> None:
    event, conversation, memory = check.event, check.state.conversation, check.memory("context")
    if isinstance(event, events.Breakdown):
        window = count(event.listing.get("rawMaxTokens"))
        point = count(event.listing.get("autoCompactThreshold")) or window
        # It shows the window, and compacts a little short of it. In a small one, a lot short.
        conversation.expect_compaction((window if point >= 0.8 * window else point) or None)
    elif check.at(events.Command, events.SettingsChange, events.SessionStart):
        memory.pop("asked", None)
    elif check.at(events.Response) and not check.agent and check.mode != "off":
        state = [conversation.model, (conversation.context_tokens or 0) // _ASK_EVERY_TOKENS]
        if check.state.can.draws and memory.get("asked") != state:
            memory["asked"], check.answer.want_breakdown = state, True
