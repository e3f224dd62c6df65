"""The relay's worker: one JSON line in, one out, for as long as Claude Code runs."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from typing import Any

from mcp_cost import clock
from mcp_cost.apps import driver
from mcp_cost.apps.claude_code import environment, payloads, senders, ways
from mcp_cost.core import origins, room
from mcp_cost.core.events import Request, ToolResults
from mcp_cost.core.settle import NOISE
from mcp_cost.guard import starting
from mcp_cost.guard.check import Answer, signed
from mcp_cost.guard.guard import Guard
from mcp_cost.money import dollars

_DEARER = 6  # The most that fast mode or an advisor multiplies a request's bound by.


def main() -> None:
    # Loaded now, so that a limit can still be lifted if the plugin's files are replaced.
    import_module("mcp_cost.controls.slash")
    environment.restore()
    prompters = [kind for kind, who in senders.KINDS.items() if who in origins.PROMPTERS]
    once = {"env": environment.for_successors(), "prompters": prompters}
    env = starting.with_parent_home(dict(os.environ), clock.now_ms())
    guard = Guard(env, ways.relay(env, os.getppid()))
    while line := sys.stdin.buffer.readline(driver.MAX_BYTES + 1):
        given = driver.read(line)
        while line and not line.endswith(b"\n"):
            line = sys.stdin.buffer.readline(2**20)
        del line
        print(json.dumps({**exchange(guard, given, clock.now_ms()), **once}), flush=True)
        once = {}
    guard.close()


def exchange(guard: Guard, given: driver.Payload | str, now_ms: int) -> dict[str, Any]:
    if isinstance(given, str):
        event = payloads.parse(
            {"hook_event_name": "PreToolUse"}, guard.env
        )  # Only it grows so large.
        answer = guard.failure(event, given, now_ms)
    else:
        guard.saved, event = guard.saved or given.get("saved"), payloads.parse(given, guard.env)
        guard.can.shortens = given.get("shortens", True) is True
        guard.can.shorter = "" if guard.can.shortens else ways.SHORTER
        if given.get("after_hang"):
            guard.storage.do_without("reading it did not finish", now_ms)
        answer = guard.handle(event, now_ms)
    reply = {**translate(answer), "saved": guard.saved, "on_error": guard.on_error(event, now_ms)}
    if state := guard.state:
        ticket = event.ticket
        reply["held"] = ticket in state.tally.flights or None
        if ticket in state.tally.flights:
            others = sum(one.bound for one in state.tally.flights.values())
            reply["near"] = answer.headroom is not None and answer.headroom < _DEARER * others
        reply["cap"] = room.common_cap(state.tally.launching())
        chosen = state.conversation
        reply["chosen"] = {"lifetime": chosen.cache_lifetime, "window": chosen.compaction_window}
        if state.queue.waiting:
            reply["waiting"] = f"{state.queue.waiting_for or 'Waiting'}. Esc cancels."
            # Any event but its own may have made room.
            reply["wake"] = (
                state.queue.first if answer.is_final or state.queue.first != ticket else None
            )
        # A nested run starts from a tool call, which follows a response or overtakes its end.
        if not isinstance(event, (Request, ToolResults)):
            reply["parent"] = starting.for_nested_runs(state, guard.paths.home)
        if state.tally.run and answer.headroom is not None:
            reply["backstop"] = dollars(state.tally.run.total + answer.headroom + NOISE)
    return {name: value for name, value in reply.items() if value is not None}


def translate(answer: Answer) -> dict[str, Any]:
    return {
        "refuse": answer.refuse and signed(answer.refuse),
        "deny": answer.deny and signed(answer.deny),
        "reply": answer.reply,
        "fault": answer.fault,
        "user": answer.for_user,
        "context": [signed(text) for text in answer.for_model],
        "model": answer.subagent_model,
        "status": answer.status_line,
        "wait_ms": answer.wait_ms,
        "ask": answer.question
        and {"text": answer.question.text, "options": answer.question.options},
        "measure": answer.measure or None,
        "afresh": answer.afresh or None,
        "refresh_at_ms": answer.refresh_at_ms,
        "suggest": answer.suggestion,
        "watched": "|".join([payloads.WATCHED, *answer.watched_calls])
        if answer.watched_calls
        else None,
        "breakdown": answer.want_breakdown or None,
    }
