"""Gemini CLI's command hooks.

They name no request and no subagent. So a response is of its loop's oldest request, and a
subagent is known by its brief, which is the first message of all its requests.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from mcp_cost import clock, processes
from mcp_cost.apps import driver, terminal
from mcp_cost.apps.driver import Payload
from mcp_cost.apps.gemini import APP, chat, extension, settings
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events, loops, origins, payers
from mcp_cost.core.estimate import FRESH_CONTEXT_TOKENS, tokens_in
from mcp_cost.core.events import Abilities, Event
from mcp_cost.core.usage import count
from mcp_cost.fields import object_of, objects_of, text_of
from mcp_cost.guard.check import Answer, signed
from mcp_cost.providers.google.usage import read_usage

TIMEOUT_MS = 2**31 - 1  # The longest that Node's timers take. Then the request would go out.
STREAMING = "streaming-"  # With a process id: a file that says that an answer has begun.
_OWN_TOOLS, _STARTS_AN_AGENT = "mcp_mcp-cost_", "invoke_agent"
_HEADLESS = ("-p", "--prompt", "--acp", "--experimental-acp")
_GOOGLE_LOGINS = {"oauth-personal", "cloud-shell", "compute-default-credentials"}
_SOONEST_RETRY_S = 1.0


class GeminiHooks(driver.Hooks):
    longest_wait_ms = TIMEOUT_MS - clock.DAY_MS

    def __init__(self, env: Mapping[str, str]) -> None:
        pid = int(env.get("MCP_COST_APP_PID") or os.getppid())
        self.env, self.shown = _with_ours_as_started(env, pid), ""
        flags = {word.partition("=")[0] for word in processes.arguments(str(pid))}
        attended = flags.isdisjoint(_HEADLESS) and terminal.is_listened_to()
        can = Abilities(gates=True, holds=True, shortens=True, measures=True, attended=attended)
        self.source = AppSource(APP.name, "hooks", can, pid)

    def events(self, name: str, given: Payload) -> list[Event]:
        found, payer = self._events(name, given), self._payer(given)
        if payer == payers.PLAN and (name != "SessionStart" or given.get("source") == "clear"):
            payer = ""  # Its model can edit the settings, so only a start can tell of a plan.
        for event in found:
            event.payer = payer
            event.session, event.transcript = _place(given)
            event.cwd = event.project = text_of(given, "cwd")
        return found

    def measure(self, given: Payload) -> int:
        return FRESH_CONTEXT_TOKENS + _tokens(str(object_of(given, "llm_request").get("messages")))

    def was_cancelled(self, given: Payload) -> bool:
        """Only its chat tells of Esc. It would send the request, and throw the answer away."""
        return any(
            message.get("content") == "Request cancelled." and _seconds(message) > _seconds(given)
            for message in chat.last_round(_place(given)[1])[1]
        )

    def show_wait(self, text: str) -> bool:
        if self.source.can.attended:
            terminal.paint_on_top(text, self.shown)
            self.shown = text
        return self.source.can.attended

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        output: Payload = {}
        if name == "BeforeTool" and answer.deny:
            output = {"decision": "deny", "reason": signed(answer.deny)}
        elif name in ("BeforeAgent", "BeforeModel") and answer.refuse:
            output = {"continue": False, "stopReason": signed(answer.refuse)}
        elif name == "BeforeModel" and answer.cap:
            # Whatever is left out of its config is lost.
            config = object_of(object_of(given, "llm_request"), "config")
            request = {"config": {**config, "maxOutputTokens": answer.cap}}
            output = {"hookSpecificOutput": {"hookEventName": name, "llm_request": request}}
        elif name in ("SessionStart", "BeforeAgent") and answer.for_model:
            text = "\n".join(map(signed, answer.for_model))
            output = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
        if answer.for_user:
            output["systemMessage"] = "\n".join(map(signed, answer.for_user))
        return output

    def _events(self, name: str, given: Payload) -> list[Event]:
        if name == "BeforeModel":
            is_cut = not _agent(given)[0] and self._was_streaming()
            return [events.Response(cut=True)] * is_cut + _before_request(given)
        if name == "AfterModel":
            self._was_streaming()
            return [_response(given)]
        if name == "BeforeTool":
            return _before_tool(given)
        if name == "BeforeAgent":
            origin = origins.PERSON if self.source.can.attended else origins.PROGRAM
            prompt = events.Prompt(ticket=_ticket(), text=text_of(given, "prompt"), origin=origin)
            prompt.tokens, prompt.attested = _tokens(str(given.get("prompt", ""))), True
            return [prompt]
        if name == "AfterAgent":  # Nothing else tells that a request failed or was cancelled.
            return [events.Response(cut=self._was_streaming()), events.AgentEnd(), events.TurnEnd()]
        if name == "SessionStart":
            return [events.SessionStart(source=text_of(given, "source"))]
        return [events.SessionEnd() if name == "SessionEnd" else Event()]

    def _was_streaming(self) -> bool:
        """An answer that began and never ended is billed, and one that never began is not."""
        with suppress(OSError):
            os.unlink(os.path.join(extension(self.env), f"{STREAMING}{self.source.pid}"))
            return True
        return False

    def _payer(self, given: Payload) -> str:
        """A plan pays if the user's own settings say so, and no others differ."""
        users, *others = map(_logins, settings(self.env, text_of(given, "cwd")))
        if not users and self.env.get("GOOGLE_GENAI_USE_GCA") == "true":
            users = _GOOGLE_LOGINS
        return payers.PLAN if users and users.union(*others) <= _GOOGLE_LOGINS else payers.API


HOOKS = GeminiHooks


def _before_request(given: Payload) -> list[Event]:
    request, (session, main_chat) = object_of(given, "llm_request"), _place(given)
    agent, brief = _agent(given)
    chats = chat.of_subagents(main_chat, session, brief) if agent else [main_chat]
    answer, since = chat.last_round(chats[0]) if chats else ({}, [])
    parts = [part for message in since for part in objects_of(message, "content")]
    results = [result for part in parts if (result := object_of(part, "functionResponse"))]
    found: list[Event] = []
    if agent and not answer:
        found.append(events.AgentStart(agent=agent))
    if not agent and any(result.get("name") == _STARTS_AN_AGENT for result in results):
        found.append(events.AgentEnd())
    if results:
        # Neither a retry nor a subagent's twin must look like a model that repeats itself.
        made_s = max(_seconds(message) for message in since if objects_of(message, "content"))
        is_new = len(chats) == 1 and _seconds(given) - made_s < _SOONEST_RETRY_S
        made = {call.get("id"): object_of(call, "args") for call in objects_of(answer, "toolCalls")}
        calls = tuple(
            events.ToolCall(
                tool=text_of(result, "name"),
                input=made.get(result.get("id"), {}),
                result=result.get("response"),
            )
            for result in (results if is_new else ())
        )
        tokens = sum(map(chat.tokens_of, parts))
        found.append(events.ToolResults(agent=agent, calls=calls, tokens=tokens))
    size = events.Size(count(object_of(request, "config").get("maxOutputTokens")))
    model, alone = text_of(request, "model", 200), len(chats) <= 1
    return [
        *found,
        events.Request(ticket=_ticket(), agent=agent, model=model, size=size, replaces=alone),
    ]


def _response(given: Payload) -> Event:
    response = object_of(given, "llm_response")
    ends = [one.get("finishReason") for one in objects_of(response, "candidates")]
    if not any(ends):
        return Event()
    return events.Response(
        agent=_agent(given)[0],
        model=text_of(object_of(given, "llm_request"), "model", 200),
        usage=read_usage(object_of(response, "usageMetadata")),
        answered=True,
        hit_maximum="MAX_TOKENS" in ends,
    )


def _before_tool(given: Payload) -> list[Event]:
    tool, arguments = text_of(given, "tool_name"), object_of(given, "tool_input")
    call = events.ToolCall(id=_ticket(), tool=tool, input=arguments)
    call.is_own, call.searches = tool.startswith(_OWN_TOOLS), tool == "google_web_search"
    if tool != _STARTS_AN_AGENT:
        return [call]
    kind, brief = text_of(arguments, "agent_name"), str(arguments.get("prompt"))
    return [call, events.Spawn(id=call.id, agent_type=kind, tokens=_tokens(brief))]


def _agent(given: Payload) -> tuple[str, str]:
    """Its name and brief. The main loop has neither."""
    messages = objects_of(object_of(given, "llm_request"), "messages")
    first = str(messages[0].get("content")) if messages else ""
    is_main = not first or first.startswith("<session_context>")
    return ("", "") if is_main else (loops.fingerprint(first), first)


def _place(given: Payload) -> tuple[str, str]:
    path = text_of(given, "transcript_path")
    return text_of(given, "session_id", 200), path and os.path.realpath(path)  # A job's is linked.


def _logins(settings_file: str) -> set[str]:
    with suppress(OSError), open(settings_file, encoding="utf-8", errors="replace") as file:
        return set(re.findall(r'"selectedType"\s*:\s*"([^"]*)"', file.read(2**20)))
    return set()


def _with_ours_as_started(env: Mapping[str, str], pid: int) -> Mapping[str, str]:
    """In GitHub Actions, Gemini CLI gives a hook hardly any of its own environment."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        started = dict(os.fsdecode(one).partition("=")[::2] for one in file.read().split(b"\0"))
        return {**{name: value for name, value in started.items() if name}, **env}
    return env


def _seconds(stamped: Payload) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(
            text_of(stamped, "timestamp").replace("Z", "+00:00")
        ).timestamp()
    return 0.0


def _ticket() -> str:
    return f"live:{os.urandom(8).hex()}"


def _tokens(text: str) -> int:
    return tokens_in(len(text.encode("utf-8", "replace")))
