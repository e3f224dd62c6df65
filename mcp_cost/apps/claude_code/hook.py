"""The command hooks: one process for one event."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from mcp_cost import clock
from mcp_cost.apps.claude_code import payloads, ways
from mcp_cost.guard import pinning
from mcp_cost.guard.check import Answer, signed
from mcp_cost.guard.guard import Guard


def main(name: str) -> None:
    """`name` comes from the hook's command line, so that an unreadable payload still has one."""
    now_ms = clock.now_ms()
    pid = os.environ.get("CLAUDE_PID", "")
    env = pinning.with_parent_home(os.environ, now_ms)
    guard = Guard(env, *ways.hooks(env), int(pid) if pid.isdigit() else os.getppid())
    if output := respond(guard, name, sys.stdin.buffer.read(payloads.MAX_BYTES + 1), now_ms):
        print(json.dumps(output))
    sys.stdout.flush()
    if name in ("PreToolUse", "PostToolBatch"):
        guard.storage.leave()
    else:
        guard.storage.close()
    os._exit(0)  # Unloading the modules would add a tenth to the time.


def respond(guard: Guard, name: str, data: bytes, now_ms: int) -> dict[str, Any]:
    given = payloads.read(data)
    if isinstance(given, str):
        bare = {"hook_event_name": name}
        return translate(bare, guard.failure(payloads.parse(bare, guard.env), given, now_ms))
    project = guard.env.get("CLAUDE_PROJECT_DIR")
    return translate(
        given, guard.handle(payloads.parse({**given, "project": project}, guard.env), now_ms)
    )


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
