"""Codex's command hooks.

Codex waits for the hook before each request, and then sends it whatever the hook said. So a
request that is refused is held for as long as a person is there, and otherwise the run is ended.
"""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp_cost import clock, processes
from mcp_cost.apps.codex import APP, invocation, thread
from mcp_cost.apps.codex.history import read_allowance
from mcp_cost.apps.driver import Hooks, Payload
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events, job, loops, origins, payers
from mcp_cost.core.estimate import tokens_in
from mcp_cost.core.events import Abilities, Event
from mcp_cost.fields import object_of, text_of
from mcp_cost.guard.check import Answer, signed
from mcp_cost.providers.openai import at_tier
from mcp_cost.providers.openai.usage import read_usage

_OWN_TOOLS = "mcp__mcp_cost__"
_HEADLESS = ("exec", "e", "review")
_WAITING_TOOL = re.compile(r"(wait|wait_agent|list_agents|sleep|write_stdin)$")
_STARTS_AN_AGENT = re.compile(r"spawn_agent$")
_WINDOWS = {300: "five_hour", 10_080: "seven_day"}  # By their minutes.
_TAKE_CONTEXT = ("SessionStart", "UserPromptSubmit", "PostToolUse")


class CodexHooks(Hooks):
    longest_wait_ms = 365 * clock.DAY_MS

    def __init__(self, env: Mapping[str, str]) -> None:
        pid = int(env.get("MCP_COST_APP_PID") or os.getppid())
        self.env, self.arguments = env, processes.arguments(str(pid))[1:]
        command = invocation.subcommand(self.arguments)
        served = command == "app-server"  # To the terminal UI, an editor, or a job's program.
        attended = command not in _HEADLESS and not (served and env.get(job.VARIABLE))
        can = Abilities(gates=True, holds=True, mute=True, attended=attended)
        can.shares_process, can.session_variable = served, APP.session_variable
        self.source = AppSource(APP.name, "hooks", can, pid)

    def events(self, name: str, given: Payload) -> list[Event]:
        event = self._event(name, given)
        event.session, event.agent = text_of(given, "session_id", 200), text_of(given, "agent_id")
        event.cwd = event.project = text_of(given, "cwd")
        event.model = text_of(given, "model", 200)
        path = text_of(given, "transcript_path")
        event.transcript = "" if event.agent else path
        self._add_billing(event, given, thread.read(path))
        if isinstance(event, events.ToolCall) and _STARTS_AN_AGENT.search(event.tool):
            spawn = events.Spawn(id=event.id, tokens=_tokens(event.input.get("message")))
            spawn.session, spawn.agent, spawn.project = event.session, event.agent, event.project
            return [event, spawn]
        return [event]

    def keeps_waiting(self, event: Event, answer: Answer) -> bool:
        return isinstance(event, events.Request) and (self.source.can.attended or answer.alone)

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        attended = self.source.can.attended
        if name == "PreModelRequest" and answer.refuse:
            self._tell([*answer.for_user, answer.refuse])
            self._end_the_run()
        elif answer.for_user and not attended:
            self._tell(answer.for_user)
        output: dict[str, Any] = {}
        specific: dict[str, Any] = {}
        if name == "PreToolUse" and answer.deny:
            specific["permissionDecision"] = "deny"
            specific["permissionDecisionReason"] = signed(answer.deny)
        elif name == "UserPromptSubmit" and answer.refuse and attended:
            output = {"decision": "block", "reason": signed(answer.refuse)}
        elif name in ("Stop", "SubagentStop") and answer.refuse:
            output = {"continue": False}
        if answer.for_model and name in _TAKE_CONTEXT:
            specific["additionalContext"] = "\n".join(map(signed, answer.for_model))
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": name, **specific}
        if answer.for_user and attended:
            text = "\n".join(map(signed, answer.for_user))
            if name.endswith("ModelRequest"):
                os.write(2, text.encode())  # The only words of these two that are shown.
            else:
                output["systemMessage"] = text
        return output

    def _event(self, name: str, given: Payload) -> Event:
        if name == "PreModelRequest":
            return events.Request(ticket=_ticket(given))
        if name == "PostModelRequest":
            status = text_of(given, "status")
            return events.Response(
                ticket=_ticket(given),
                id=text_of(given, "response_id", 200),
                answered=status == "completed",
                cut=status == "cancelled",
            )
        if name == "UserPromptSubmit":
            text = text_of(given, "prompt")
            origin = origins.PERSON if self.source.can.attended else origins.PROGRAM
            return events.Prompt(
                text=text,
                tokens=_tokens(given.get("prompt")),
                origin=origins.MODEL if given.get("agent_id") else origin,
                attested=True,
            )
        if name == "PreToolUse":
            return _tool_call(given)
        if name == "PostToolUse":
            call = _tool_call(given)
            return events.ToolResults(calls=(call,), tokens=_tokens(call.result))
        return {
            "SessionStart": events.SessionStart(source=text_of(given, "source")),
            "SubagentStart": events.AgentStart(agent_type=text_of(given, "agent_type")),
            "SubagentStop": events.AgentEnd(),
            "Stop": events.TurnEnd(sent_back=bool(given.get("stop_hook_active"))),
            "SessionEnd": events.SessionEnd(),
        }.get(name, Event())

    def _add_billing(self, event: Event, given: Payload, latest: thread.Latest) -> None:
        tier = self._configured_tier() if latest.tier is None else latest.tier
        event.model, event.window = at_tier(event.model, tier), latest.window
        event.size = events.Size(fast=read_usage({}, tier).fast)
        limits = latest.rate_limits or {}
        by_allowance, readings = read_allowance(limits, clock.now_ms())
        event.payer = self._payer(latest, by_allowance) or ("" if event.agent else payers.UNKNOWN)
        if isinstance(event, events.Spend) and latest.afresh:
            event.measured = latest.added + getattr(event, "tokens", 0)
        elif isinstance(event, events.Request):
            event.tokens = latest.added
        elif isinstance(event, events.Response) and given.get("token_usage"):
            event.usage = read_usage(object_of(given, "token_usage"), tier)
            shares = tuple(
                events.Share(kind=kind, percent=one.used, resets=one.resets_ms // 1000)
                for one in readings
                if (kind := _WINDOWS.get(one.minutes or 0)) and one.resets_ms
                if limits.get("limit_id") in (None, "codex")  # Some models have their own.
            )
            event.report = events.Report(shares=shares)

    def _payer(self, latest: thread.Latest, by_allowance: str) -> str:
        """The login counts only until a response has told, as the model could edit its file."""
        by_login = invocation.login(self.env) if latest.provider in ("", "openai") else payers.API
        if latest.rate_limits is None or (by_login == payers.API and not latest.answered):
            return by_login
        if by_allowance != payers.UNKNOWN:
            return by_allowance
        return payers.API if by_login == payers.API else payers.UNKNOWN

    def _configured_tier(self) -> str:
        """For a session that writes no rollout. Any profile's tier counts, to err high."""
        text = " ".join(self.arguments)
        for path in APP.settings_files(self.env, os.getcwd()):
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                text += file.read()
        tiers = set(re.findall(r"service_tier\W+(ultrafast|fast|priority)", text))
        return "ultrafast" if "ultrafast" in tiers else "priority" if tiers else ""

    def _tell(self, texts: list[str]) -> None:
        """A headless Codex shows none of a hook's words, so write where its errors go."""
        path = f"/proc/{self.source.pid}/fd/2"
        if not os.path.exists(path):
            path = processes.terminal(self.source.pid)
        # Codex writes to a file from where it left off, so its last words need room.
        room = " " * 400 + "\n" if os.path.isfile(path) else ""
        with suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            os.write(descriptor, (room + "".join(f"{signed(t)}\n" for t in texts)).encode())
            os.close(descriptor)

    def _end_the_run(self) -> None:
        """At an interrupt Codex saves the session, ends this hook and exits 1."""
        name = next(iter(processes.lineage(self.source.pid)), "")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.kill(self.source.pid, number)
            for _ in range(100):
                time.sleep(0.05)
                if not processes.is_running(name):
                    return


HOOKS = CodexHooks


def _ticket(given: Payload) -> str:
    return f"live:{text_of(given, 'request_id', 200) or text_of(given, 'agent_id')}"


def _tool_call(given: Payload) -> events.ToolCall:
    tool, given_to_it = text_of(given, "tool_name"), object_of(given, "tool_input")
    call = events.ToolCall(id=text_of(given, "tool_use_id"), tool=tool, input=given_to_it)
    call.is_own, call.result = tool.startswith(_OWN_TOOLS), given.get("tool_response")
    command = text_of(given_to_it, "command", 2000)
    call.waits = bool(_WAITING_TOOL.search(tool)) or loops.is_waiting(command)
    return call


def _tokens(text: object) -> int:
    return tokens_in(len(str(text or "").encode("utf-8", "replace")))
