"""The three APIs that the proxy speaks: what a request may cost, and what its answer did."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, TypeGuard

from mcp_cost.core.usage import MAX_TOKENS, Usage
from mcp_cost.fields import object_of, objects_of, text_of
from mcp_cost.providers import anthropic, openai
from mcp_cost.providers.anthropic.usage import read_usage as read_anthropic_usage
from mcp_cost.providers.openai.usage import read_response
from mcp_cost.providers.openai.usage import read_usage as read_openai_usage

Json = dict[str, Any]
_WEB_TOOLS = ("web_search", "web_fetch")
_SEARCHES = 5  # Where a request sets no most of its own.
_LEAST_THINKING = 1024


class Refused(Exception):
    """A request that is not sent on, and why. It must quote nothing of a prompt."""

    def __init__(self, reason: str, status: int = 0) -> None:
        self.reason, self.status = reason, status


class ModelReply:
    """What an answer has told so far."""

    def __init__(self) -> None:
        self.id = self.model = ""
        self.fields: Json = {}  # Its usage, in the provider's shape.
        self.usage: Usage | None = None
        self.characters = 0
        self.hit_maximum = False
        self.done = False  # The usage is final.


class Api:
    provider: str
    refusal_status: int  # The one that its clients show and do not retry.
    maximum_fields: tuple[str, ...]  # The first is added where a request has none.
    prompt_fields: tuple[str, ...]  # In the order in which a conversation grows.
    counter = ""  # Under its own path, where a prompt is counted for nothing,
    counted_fields: tuple[str, ...] = ()  # and what that takes besides the prompt.
    local_tools: tuple[str, ...]  # The kinds of tool that the caller runs.
    unbounded_fields: tuple[str, ...]

    def check(self, body: Json) -> None:
        kinds = (text_of(tool, "type", 60) or "custom" for tool in objects_of(body, "tools"))
        unbounded = [
            *(f'"{name}"' for name in self.unbounded_fields if body.get(name)),
            *(f"the {k} tool" for k in kinds if not k.startswith(self.local_tools + _WEB_TOOLS)),
            *self.also_unbounded(body),
        ]
        if unbounded:
            raise Refused(f"The proxy cannot bound the cost of a request with {unbounded[0]}.")
        if not text_of(body, "model"):
            raise Refused("The proxy cannot price a request that names no model.")
        for name in (*self.maximum_fields, "n"):
            if body.get(name) is not None and not _is_count(body[name]):
                raise Refused(f'"{name}" must be a whole number.', 400)

    def also_unbounded(self, body: Json) -> Iterator[str]:
        yield from ()

    def longest(self, body: Json, of_model: int) -> int:
        """The most tokens that it may be answered with."""
        given = [body[name] for name in self.maximum_fields if body.get(name) is not None]
        return max(1, max(given, default=of_model))

    def shortest(self, body: Json) -> int:
        """The lowest cap that the provider takes."""
        return 1

    def capped(self, body: Json, tokens: int) -> Json:
        given = [name for name in self.maximum_fields if body.get(name) is not None]
        return {**body, **dict.fromkeys(given or self.maximum_fields[:1], tokens)}

    def with_usage(self, body: Json) -> Json:
        """The same object, unless its answer would not tell its usage."""
        return body

    def searches(self, body: Json) -> int:
        """How many pages or searches the provider may add to its prompt."""
        limits = (
            tool.get("max_uses") or body.get("max_tool_calls")
            for tool in objects_of(body, "tools")
            if text_of(tool, "type").startswith(_WEB_TOOLS)
        )
        return sum(most if _is_count(most) else _SEARCHES for most in limits)

    def model(self, given: Json) -> str:
        """As it is priced, in a request or an answer."""
        return text_of(given, "model", 200)

    def name(self, reply: ModelReply, head: Json) -> None:
        reply.id = reply.id or text_of(head, "id", 200)
        reply.model = self.model(head) or reply.model

    def image_tokens(self, model: str) -> int:
        raise NotImplementedError

    def dearest(self, body: Json, data: bytes, tokens: int) -> Usage:
        """A prompt of that size as this request is billed for it, should nothing be cached."""
        raise NotImplementedError

    def take(self, reply: ModelReply, event: Json) -> None:
        """One event of a stream, or a whole answer."""
        raise NotImplementedError

    def error(self, text: str) -> Json:
        return {"type": "error", "error": {"type": "billing_error", "message": text}}

    def error_event(self, text: str) -> bytes:
        return f"event: error\ndata: {json.dumps(self.error(text))}\n\n".encode()


class Messages(Api):
    provider, refusal_status = anthropic.NAME, 402
    maximum_fields = ("max_tokens",)
    prompt_fields = ("output_config", "output_format", "tools", "system", "messages")
    counter, counted_fields = "/count_tokens", ("model", "thinking", "tool_choice")
    local_tools = ("custom", "bash_", "text_editor_", "computer_", "memory_", "tool_search_")
    unbounded_fields = ("mcp_servers", "container", "fallbacks")

    def also_unbounded(self, body: Json) -> Iterator[str]:
        edits = objects_of(body.get("context_management"), "edits")
        if any(text_of(edit, "type").startswith("compact") for edit in edits):
            yield "compaction on the server"

    def shortest(self, body: Json) -> int:
        return 1 + _LEAST_THINKING * _is_count(object_of(body, "thinking").get("budget_tokens"))

    def capped(self, body: Json, tokens: int) -> Json:
        body, thinking = super().capped(body, tokens), object_of(body, "thinking")
        if _is_count(thinking.get("budget_tokens")) and thinking["budget_tokens"] >= tokens:
            body["thinking"] = {**thinking, "budget_tokens": tokens - 1}
        return body

    def image_tokens(self, model: str) -> int:
        return 4_784

    def dearest(self, body: Json, data: bytes, tokens: int) -> Usage:
        # A quotation mark inside a text is escaped, so these match only names and whole values.
        usage = Usage(fast=body.get("speed") == "fast", us=body.get("inference_geo") == "us")
        if b'"cache_control"' not in data:
            return usage._replace(input=tokens)
        if b'"1h"' in data:
            return usage._replace(cache_write_1h=tokens)
        return usage._replace(cache_write_5m=tokens)

    def take(self, reply: ModelReply, event: Json) -> None:
        head, delta = object_of(event, "message") or event, object_of(event, "delta")
        self.name(reply, head)
        reply.characters += _characters(delta, "text", "thinking", "partial_json")
        if usage := object_of(head, "usage"):
            reply.fields |= {name: value for name, value in usage.items() if value is not None}
            reply.usage = read_anthropic_usage(reply.fields)
            reply.hit_maximum = (delta or head).get("stop_reason") == "max_tokens"
            reply.done = event.get("type") != "message_start" and bool(
                (delta or head).get("stop_reason")
            )


class _OpenAi(Api):
    provider, refusal_status = openai.NAME, 400

    def model(self, given: Json) -> str:
        name = super().model(given)
        return name and openai.at_tier(name, given.get("service_tier"))

    def image_tokens(self, model: str) -> int:
        return 48_169 if "4o-mini" in model else 12_000

    def dearest(self, body: Json, data: bytes, tokens: int) -> Usage:
        return read_openai_usage({}, body.get("service_tier"))._replace(cache_write_5m=tokens)


class Responses(_OpenAi):
    maximum_fields = ("max_output_tokens",)
    prompt_fields = ("text", "tools", "instructions", "input")
    counter = "/input_tokens"
    counted_fields = ("model", "previous_response_id", "conversation", "reasoning", "tool_choice")
    local_tools = (
        *("function", "custom", "namespace", "tool_search"),
        *("local_shell", "apply_patch", "computer"),
    )
    # A stored prompt may bring tools of its own, and the others go on after the answer's maximum.
    unbounded_fields = ("background", "prompt", "context_management")

    def shortest(self, body: Json) -> int:
        return 16

    def take(self, reply: ModelReply, event: Json) -> None:
        reply.characters += _characters(event, "delta")
        head = object_of(event, "response") or event
        self.name(reply, head)
        if object_of(head, "usage"):
            reply.usage = read_response(head)
            why = object_of(head, "incomplete_details").get("reason")
            reply.hit_maximum = why == "max_output_tokens"
            reply.done = head.get("status") not in ("queued", "in_progress") and any(reply.usage)

    def error_event(self, text: str) -> bytes:
        """The SDKs raise at an `error`, and Codex ends at a failed response with this code."""
        failed = {"status": "failed", "error": {"code": "invalid_prompt", "message": text}}
        event = {**self.error(text), "type": "response.failed", "response": failed}
        return f"event: response.failed\ndata: {json.dumps(event)}\n\n".encode()


class Chat(_OpenAi):
    maximum_fields = ("max_completion_tokens", "max_tokens")
    prompt_fields = ("response_format", "prediction", "functions", "tools", "messages")
    local_tools = ("function", "custom")
    unbounded_fields = ("audio",)

    def also_unbounded(self, body: Json) -> Iterator[str]:
        if body.get("web_search_options") is not None:  # Its usage does not count the searches.
            yield '"web_search_options"'

    def longest(self, body: Json, of_model: int) -> int:
        return super().longest(body, of_model) * self.shortest(body)

    def shortest(self, body: Json) -> int:
        """One token for each of its choices."""
        return int(body.get("n") or 1)

    def capped(self, body: Json, tokens: int) -> Json:
        return super().capped(body, tokens // self.shortest(body))

    def with_usage(self, body: Json) -> Json:
        options = object_of(body, "stream_options")
        if not body.get("stream") or options.get("include_usage"):
            return body
        return {**body, "stream_options": {**options, "include_usage": True}}

    def take(self, reply: ModelReply, event: Json) -> None:
        self.name(reply, event)
        choices = objects_of(event, "choices")
        for choice in choices:
            delta = object_of(choice, "delta")
            calls = (object_of(call, "function") for call in objects_of(delta, "tool_calls"))
            reply.characters += _characters(delta, "content", "reasoning_content")
            reply.characters += sum(_characters(call, "arguments") for call in calls)
            reply.hit_maximum |= choice.get("finish_reason") == "length"
        if object_of(event, "usage"):
            reply.usage = read_response(event)
            # Some servers give a running count with every piece.
            reply.done = all(one.get("finish_reason") for one in choices) and any(reply.usage)


APIS: dict[str, Api] = {
    "messages": Messages(),
    "responses": Responses(),
    "chat/completions": Chat(),
}


def _is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value <= MAX_TOKENS


def _characters(given: Json, *names: str) -> int:
    return sum(len(given[name]) for name in names if isinstance(given.get(name), str))
