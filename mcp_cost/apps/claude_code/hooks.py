"""Claude Code's command hooks, which guard a session that has no relay."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from mcp_cost.apps.claude_code import answers, payloads, ways
from mcp_cost.apps.driver import Hooks, Payload
from mcp_cost.core.events import Event, ToolCall, unreported_compaction
from mcp_cost.guard.check import Answer, signed


class ClaudeHooks(Hooks):
    longest_wait_ms = 3_500_000  # hooks.json allows an hour to the hooks that wait.

    def __init__(self, env: Mapping[str, str]) -> None:
        pid = env.get("CLAUDE_PID", "")
        self.env, self.source = env, ways.hooks(env, int(pid) if pid.isdigit() else os.getppid())

    def events(self, name: str, given: Payload) -> list[Event]:
        project = self.env.get("CLAUDE_PROJECT_DIR")
        event = payloads.parse({**given, "hook_event_name": name, "project": project}, self.env)
        spawn = event.spawn if isinstance(event, ToolCall) else None
        model = answers.resolve((spawn and spawn.model) or event.model, self.env)
        if not event.size.longest:  # Any of them may be the last event before a request.
            event.size = answers.size_for(model, self.env)
        event.model = model if spawn else event.model
        if name == "PreCompact" and self.source.can.gates:
            event.ticket = unreported_compaction(event)
        return [event]

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        return _translate(name, given, answer)


HOOKS = ClaudeHooks


def _translate(name: str, event: Payload, answer: Answer) -> Payload:
    output: dict[str, Any] = {}
    specific: dict[str, Any] = {}
    for_user = list(answer.for_user)
    if name == "PreToolUse":
        if denial := answer.deny or answer.refuse:
            specific = {
                "permissionDecision": "deny",
                "permissionDecisionReason": signed(denial),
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
