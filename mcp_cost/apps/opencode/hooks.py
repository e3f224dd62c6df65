"""What our plugin in OpenCode (hooks/opencode.js) reports, as events, and its orders."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from mcp_cost import clock
from mcp_cost.apps import driver, terminal
from mcp_cost.apps.driver import Payload
from mcp_cost.apps.opencode import APP, BY_PLAN, FREE
from mcp_cost.apps.opencode.history import read_tokens
from mcp_cost.apps.source import AppSource
from mcp_cost.config.settings import Settings
from mcp_cost.core import events, origins, payers
from mcp_cost.core.estimate import FRESH_CONTEXT_TOKENS, tokens_in
from mcp_cost.core.events import Abilities, Event
from mcp_cost.core.usage import RATE_NAMES, Usage, count
from mcp_cost.fields import object_of, objects_of, text_of
from mcp_cost.guard.check import Answer, signed
from mcp_cost.paths import Paths
from mcp_cost.providers.anthropic import usage as anthropic
from mcp_cost.providers.google import usage as google
from mcp_cost.providers.openai import usage as openai
from mcp_cost.providers.prices import Prices

_OWN_TOOLS, _STARTS_AN_AGENT = "mcp-cost_", "task"
_CUT_SHORT = {"length", "max_tokens", "max_output_tokens", "MAX_TOKENS"}


class _PluginSource(AppSource):
    """OpenCode runs many models that we have no price for, and some of them cost nothing."""

    stated: Mapping[str, Mapping[str, float]] = {}

    def prices(self, paths: Paths, settings: Settings, *, trusted: bool) -> Prices:
        found = super().prices(paths, settings, trusted=trusted)
        if unknown := {name: rates for name, rates in self.stated.items() if not found.knows(name)}:
            return Prices(found.table, {**found.overrides, **unknown}, found.contract)
        return found


class OpenCodeHooks(driver.Hooks):
    source: _PluginSource
    longest_wait_ms = 365 * clock.DAY_MS  # It waits for a plugin without end.

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.shown = env, ""
        attended = terminal.is_listened_to()
        can = Abilities(gates=True, holds=True, shortens=True, measures=True, attended=attended)
        self.source = _PluginSource(
            APP.name, "hooks", can, int(env.get("OPENCODE_PID") or os.getppid())
        )

    def events(self, name: str, given: Payload) -> list[Event]:
        found = self._events(name, given)
        for event in found:
            event.session, event.agent = text_of(given, "session_id", 200), text_of(given, "agent")
            event.cwd = event.project = text_of(given, "cwd")
            if given.get("aside") and isinstance(event, events.Response):
                event.agent = events.SIDE_CALLS
            if seller := text_of(given, "provider"):
                is_plan = given.get("login") or seller.startswith(BY_PLAN)
                event.payer = payers.PLAN if is_plan else payers.API
        self.source.stated = _stated_rates(given)
        return found

    def measure(self, given: Payload) -> int:
        return FRESH_CONTEXT_TOKENS + tokens_in(count(given.get("all_bytes")))

    def show_wait(self, text: str) -> bool:
        if text != self.shown:
            print(json.dumps({"waiting": text}), flush=True)
            self.shown = text
        return True

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        """A refusal and a message have the form in which run.sh gives them without Python."""
        reason = answer.deny if name == "BeforeTool" else answer.refuse
        output = {
            "stopReason": reason and signed(reason),
            "systemMessage": "\n".join(map(signed, answer.for_user)),
            "context": "\n".join(map(signed, answer.for_model)),
            "cap": answer.cap,
            "watched": "|".join([f"^({_STARTS_AN_AGENT} |{_OWN_TOOLS})", *answer.watched_calls])
            if answer.watched_calls
            else None,
        }
        return {key: value for key, value in output.items() if value}

    def _events(self, name: str, given: Payload) -> list[Event]:
        if name == "BeforeModel":
            return [*self._leading_up(given), _request(given)]
        if name == "AfterModel":
            return [_response(given)]
        if name == "BeforeTool":
            call = _tool_call(given)
            kind, brief = text_of(call.input, "subagent_type"), str(call.input.get("prompt"))
            spawn = events.Spawn(id=call.id, agent_type=kind, tokens=tokens_in(len(brief)))
            spawn.resumes = bool(call.input.get("task_id"))
            return [call, spawn] if call.tool == _STARTS_AN_AGENT else [call]
        if name == "Idle":
            return [events.AgentEnd() if given.get("agent") else events.TurnEnd()]
        ends = {
            "SessionStart": events.SessionStart(source="resume", payer=payers.UNKNOWN),
            "SessionEnd": events.SessionEnd(),
        }
        return [ends.get(name, Event())]

    def _leading_up(self, given: Payload) -> list[Event]:
        """What has happened in the loop since its last request."""
        found: list[Event] = []
        tokens, prompt = tokens_in(count(given.get("new_bytes"))), object_of(given, "prompt")
        if given.get("compacted"):
            found.append(events.SessionStart(source="compact"))
        if prompt and given.get("agent"):
            found.append(events.AgentStart(agent_type=text_of(prompt, "agent_type")))
        elif prompt:
            by_user = origins.PERSON if self.source.can.attended else origins.PROGRAM
            origin = origins.MODEL if prompt.get("synthetic") else by_user
            typed = events.Prompt(text=text_of(prompt, "text"), origin=origin, attested=True)
            typed.ticket, typed.model = text_of(given, "ticket"), text_of(given, "model", 200)
            typed.tokens = tokens
            return [*found, typed]
        if calls := tuple(map(_tool_call, objects_of(given, "calls"))):
            found.append(events.ToolResults(calls=calls, tokens=tokens))
        return found


HOOKS = OpenCodeHooks


def _request(given: Payload) -> Event:
    # A thinking budget is added to the maximum. Where OpenCode sets none, only a key for OpenAI's
    # own API is known to take one: a ChatGPT login does not.
    budget, own = count(given.get("thinking")), count(given.get("maximum"))
    takes_one = own or (given.get("provider") == "openai" and not given.get("login"))
    is_fixed = bool(budget or not takes_one)
    size = events.Size(budget + (own or count(given.get("longest"))), fixed=is_fixed)
    request: events.Spend = events.Request()
    if given.get("aside"):
        request = events.SideCall(kind=events.PLUGIN, asked_for=False, continues=False)
        request.tokens, request.began_ms = tokens_in(count(given.get("all_bytes"))), clock.now_ms()
    request.ticket, request.model = text_of(given, "ticket"), text_of(given, "model", 200)
    request.size = size._replace(fast=given.get("tier") in ("priority", "fast"))
    return request


def _response(given: Payload) -> Event:
    return events.Response(
        ticket=text_of(given, "ticket"),
        id=text_of(given, "message", 200),
        model=text_of(given, "model", 200),
        usage=_usage(given),
        answered=bool(given.get("ending")),
        cut=bool(given.get("cut")),
        hit_maximum=text_of(given, "ending") in _CUT_SHORT,
    )


def _usage(given: Payload) -> Usage | None:
    """The provider's own figures, in whichever API's shape, or else OpenCode's."""
    raw, tokens = object_of(given, "usage"), object_of(given, "tokens")
    if "promptTokenCount" in raw:
        return google.read_usage(raw)
    if "prompt_tokens" in raw or "input_tokens_details" in raw:
        return openai.read_usage(raw, given.get("tier"))
    if raw:
        return anthropic.read_usage(raw)
    return read_tokens(tokens) if tokens else None


def _stated_rates(given: Payload) -> dict[str, dict[str, float]]:
    """OpenCode also states 0 for a plan's models, and for those that it has no price for."""
    rates = object_of(given, "rates")
    cache = object_of(rates, "cache")
    stated = (rates.get("input"), rates.get("output"), cache.get("read"), cache.get("write"))
    known = [float(rate) for rate in stated if isinstance(rate, (int, float)) and 0 <= rate < 10**4]
    if len(known) < len(stated) or not (any(known) or given.get("provider") in FREE):
        return {}
    return {text_of(given, "model", 200): dict(zip(RATE_NAMES, [*known, known[-1]]))}


def _tool_call(given: Payload) -> events.ToolCall:
    call = events.ToolCall(id=text_of(given, "id"), tool=text_of(given, "tool"))
    call.input, call.result = object_of(given, "input"), given.get("result")
    call.is_own = call.tool.startswith(_OWN_TOOLS)
    return call
