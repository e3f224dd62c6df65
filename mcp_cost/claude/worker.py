"""The relay's worker: one JSON line in, one out, for as long as Claude Code runs."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module

from mcp_cost import clock
from mcp_cost.claude import environment
from mcp_cost.claude.hook import read_event
from mcp_cost.core.session import RELAY
from mcp_cost.guard import pinning
from mcp_cost.guard.guard import Guard
from mcp_cost.guard.turn import MAX_EVENT_BYTES, Answer, signed
from mcp_cost.hints import Any
from mcp_cost.ledger import reconcile
from mcp_cost.money import dollars

# A nested run starts from a tool call, so only these need pass on fresh totals.
_BEQUEATH = ("SessionStart", "PreToolUse")


def main() -> None:
    # Loaded now, so that the wall can still be lifted if the plugin's files are replaced.
    for module in ("guard.commands", "features.tamper.shell"):
        import_module(f"mcp_cost.{module}")
    environment.restore()
    once = {"env": environment.for_successors()}
    guard = Guard(pinning.with_parent_home(os.environ, clock.now_ms()), RELAY, os.getppid())
    while line := sys.stdin.buffer.readline(MAX_EVENT_BYTES + 1):
        event = read_event(line)
        while line and not line.endswith(b"\n"):
            line = sys.stdin.buffer.readline(2**20)
        del line
        print(json.dumps({**exchange(guard, event, clock.now_ms()), **once}), flush=True)
        once = {}
    guard.storage.close()


def exchange(guard: Guard, event: dict[str, Any] | str, now_ms: int) -> dict[str, Any]:
    if isinstance(event, str):
        why, event = event, {"hook_event_name": "PreToolUse"}  # Only a tool's input grows so large.
        answer = guard.failure(event, why, now_ms)
    else:
        guard.pin = guard.pin or event.pop("pin", None)
        if event.pop("after_hang", False):
            guard.storage.do_without("reading it did not finish", now_ms)
        answer = guard.handle(event, now_ms)
    reply = {**translate(answer), "pin": guard.pin, "block": guard.on_error(event) == "block"}
    if guard.state and event["hook_event_name"] in _BEQUEATH:
        reply["parent"] = pinning.bequest(guard.state, guard.paths.home)
    if guard.state and guard.state.run and answer.headroom is not None:
        reply["backstop"] = dollars(guard.state.run["total"] + answer.headroom + reconcile.NOISE)
    return {name: value for name, value in reply.items() if value is not None}


def translate(answer: Answer) -> dict[str, Any]:
    return {
        "refuse": answer.refuse and signed(answer.refuse),
        "deny": answer.deny and signed(answer.deny),
        "reply": answer.reply,
        "user": answer.for_user,
        "context": [signed(text) for text in answer.for_model],
        "model": answer.subagent_model,
        "status": answer.status_line,
        "breakdown": answer.want_breakdown or None,
    }
