"""The command hooks: one process for one event."""

from __future__ import annotations

import json
import os
import sys

from mcp_cost import clock
from mcp_cost.core.session import HOOKS
from mcp_cost.guard import pinning
from mcp_cost.guard.guard import Guard
from mcp_cost.guard.turn import MAX_EVENT_BYTES, Answer, signed
from mcp_cost.hints import Any


def main(name: str) -> None:
    """`name` comes from the hook's command line, so that an unreadable payload still has one."""
    now_ms = clock.now_ms()
    pid = os.environ.get("CLAUDE_PID", "")
    env = pinning.with_parent_home(os.environ, now_ms)
    guard = Guard(env, HOOKS, int(pid) if pid.isdigit() else os.getppid())
    event = read_event(sys.stdin.buffer.read(MAX_EVENT_BYTES + 1))
    if isinstance(event, str):
        why, event = event, {"hook_event_name": name}
        answer = guard.failure(event, why, now_ms)
    else:
        answer = guard.handle(event, now_ms)
    if output := translate(event, answer):
        print(json.dumps(output))
    sys.stdout.flush()
    if name in ("PreToolUse", "PostToolBatch"):
        guard.storage.leave()
    else:
        guard.storage.close()
    os._exit(0)  # Unloading the modules would add a tenth to the time.


def read_event(data: bytes) -> dict[str, Any] | str:
    """The payload, or why it cannot be used."""
    if len(data) > MAX_EVENT_BYTES:
        return f"a hook's input is over the limit of {MAX_EVENT_BYTES >> 20} MiB"
    try:
        event = json.loads(data.decode("utf-8", "replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return "a hook's input is not JSON"
    named = isinstance(event, dict) and all(
        isinstance(event.get(field), str) for field in ("hook_event_name", "session_id")
    )
    return event if named else "a hook's input names no event or session"


def translate(event: dict[str, Any], answer: Answer) -> dict[str, Any]:
    name = event["hook_event_name"]
    output: dict[str, Any] = {}
    specific: dict[str, Any] = {}
    for_user = list(answer.for_user)
    if name == "PreToolUse":
        if answer.deny:
            specific = {
                "permissionDecision": "deny",
                "permissionDecisionReason": signed(answer.deny),
            }
        elif answer.subagent_model:
            specific = {"updatedInput": {**event["tool_input"], "model": answer.subagent_model}}
    if name in ("UserPromptSubmit", "UserPromptExpansion", "PreCompact", "ConfigChange"):
        if reason := answer.reply or answer.refuse or answer.deny:
            output = {"decision": "block", "reason": signed(reason)}
    elif answer.refuse:
        output = {"continue": False, "stopReason": signed(answer.refuse)}
        if os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "cli":
            for_user.append(answer.refuse)  # Headless, stopReason is shown nowhere.
    if answer.for_model:
        specific["additionalContext"] = "\n".join(map(signed, answer.for_model))
    if specific:
        output["hookSpecificOutput"] = {"hookEventName": name, **specific}
    if for_user:
        output["systemMessage"] = "\n".join(map(signed, for_user))
    return output
