"""Codex's command hooks.

Codex waits for the hook before each request, and then sends it whatever the hook said. So a
request that is refused is held for as long as a person is there, and otherwise the run is ended.
"""

from __future__ import annotations

import os
import re
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp_cost import clock, processes
from mcp_cost.apps import reading
from mcp_cost.apps.codex import APP, invocation, thread
from mcp_cost.apps.codex.history import read_allowance
from mcp_cost.apps.driver import Hooks, Payload
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events, job, loops, origins, payers
from mcp_cost.core.estimate import tokens_in
from mcp_cost.core.events import Abilities, Event
from mcp_cost.fields import object_of, text_of
from mcp_cost.guard.check import Answer, Check, signed
from mcp_cost.providers.openai import at_tier
from mcp_cost.providers.openai.usage import read_usage

_OWN_TOOLS = "mcp__mcp_cost__"
_HEADLESS = ("exec", "e", "review")
_WAITING_TOOL = re.compile(r"(wait|wait_agent|list_agents|sleep|write_stdin)$")
_STARTS_AN_AGENT = re.compile(r"spawn_agent$")
_WINDOWS = {300: "five_hour", 10_080: "seven_day"}  # By their minutes.
_SHORTER = '`mcp-cost run --proxy` can shorten it; "worst_case": false goes by likely costs.'
_TAKE_CONTEXT = ("SessionStart", "UserPromptSubmit", "PostToolUse")


class CodexSource(AppSource):
    reviewed = False

    def catch_up(self, check: Check, *, attaching: bool, on_disk: bool) -> None:
        """A reviewing model's requests pass no hook, so they are read before the next that does."""
        super().catch_up(check, attaching=attaching, on_disk=on_disk)
        event = check.event
        if self.reviewed and on_disk and isinstance(event, events.Request) and not event.repeated:
            reading.read_own(check)


class CodexHooks(Hooks):
    source: CodexSource
    longest_wait_ms = 365 * clock.DAY_MS

    def __init__(self, env: Mapping[str, str]) -> None:
        pid = int(env.get("MCP_COST_APP_PID") or os.getppid())
        self.env, self.arguments = env, processes.arguments(str(pid))[1:]
        command = invocation.subcommand(self.arguments)
        served = command == "app-server"  # To the terminal UI, an editor, or a job's program.
        attended = command not in _HEADLESS and not (served and env.get(job.VARIABLE))
        can = Abilities(gates=True, holds=True, mute=True, attended=attended)
        can.shares_process, can.session_variable = served, APP.session_variable
        can.shorter = _SHORTER
        self.source = CodexSource(APP.name, "hooks", can, pid)
        self.shown: list[str] = []  # Why this request has waited.

    def events(self, name: str, given: Payload) -> list[Event]:
        event = self._event(name, given)
        event.session, event.agent = text_of(given, "session_id", 200), text_of(given, "agent_id")
        event.cwd = event.project = text_of(given, "cwd")
        event.model = text_of(given, "model", 200)
        path = text_of(given, "transcript_path")
        event.transcript = "" if event.agent else path
        latest = thread.read(path)
        self.source.reviewed = latest.reviewed
        self._add_billing(event, given, latest)
        if isinstance(event, events.ToolCall) and _STARTS_AN_AGENT.search(event.tool):
            spawn = events.Spawn(id=event.id, tokens=_tokens(event.input.get("message")))
            spawn.session, spawn.agent, spawn.project = event.session, event.agent, event.project
            return [event, spawn]
        return [event]

    def keeps_waiting(self, event: Event, answer: Answer) -> bool:
        return isinstance(event, events.Request) and (self.source.can.attended or answer.alone)

    def show_wait(self, text: str) -> bool:
        """A person sees it only afterwards, and has been told beforehand."""
        if text and text not in self.shown:
            self.shown.append(text)
            if not self.source.can.attended:
                self._tell(text)
        return True

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        attended = self.source.can.attended
        words = "\n".join(map(signed, answer.for_user))
        if name == "PreModelRequest" and answer.refuse:
            if attended:  # Its payload could not be read. The script holds it back.
                sys.exit(words)
            self._tell(f"{words}\n{signed(answer.refuse)}".strip())
            self._end_the_run()
        elif words and not attended:
            self._tell(words)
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
        if attended and name.endswith("ModelRequest"):  # Of these two it shows only errors.
            sys.stderr.write("\n".join([*self.shown[:1], words]).strip())
            sys.stderr.flush()
        elif attended and words:
            output["systemMessage"] = words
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
            if not event.agent:
                event.report.context = (event.usage.prompt + event.usage.output, latest.window)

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

    def _tell(self, text: str) -> None:
        """A headless Codex shows none of a hook's words, so write where its errors go."""
        path = f"/proc/{self.source.pid}/fd/2"
        if not os.path.exists(path):
            path = processes.terminal(self.source.pid)
        # Codex writes to a file from where it left off, so its last words need room.
        room = " " * 400 + "\n" if os.path.isfile(path) else ""
        with suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            os.write(descriptor, f"{room}{text}\n".encode(errors="replace"))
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
