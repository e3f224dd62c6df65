"""The most tokens that a request's prompt can have.

No token is shorter than a byte. That alone would hold two to four times too much, so where a
request begins as a settled one did, only what it adds is counted by the byte.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from mcp_cost.core.estimate import tokens_in
from mcp_cost.fields import object_of, objects_of, text_of
from mcp_cost.proxy.apis import Api, Json, Messages, Refused

_UNSEEN_TOKENS = 1_000  # The provider's own words on tools and formats.
_BUILT_IN_TOOL_TOKENS = 2_000  # A tool that the request names and the provider describes.
_WORTH_COUNTING = 4_000
_MOST_KEPT = 2_000
_IMAGES = ("image", "input_image", "image_url", "computer_screenshot")
_UNSIZED = ("document", "input_file", "file", "item_reference", "container_upload")
_SPECIAL = (*_IMAGES, *_UNSIZED, "input_audio", "tool_reference")


class Bound(NamedTuple):
    key: bytes  # Of the whole prompt.
    known: int  # The tokens of the settled prompt that it begins with.
    added: int
    least: int  # What a count of it is not believed below.
    unsized: bool  # It has a file, or a past, that the request's size says nothing of.

    def tokens(self, window: int) -> int:
        return window if self.unsized else self.known + self.added + _UNSEEN_TOKENS

    @property
    def likely(self) -> int:
        """For a request whose usage never came."""
        return max(self.least, self.known + tokens_in(self.added))

    @property
    def is_rough(self) -> bool:
        return self.unsized or self.added > _WORTH_COUNTING

    def counted(self, tokens: int) -> Bound:
        """The provider calls its count an estimate, and a gateway may make one up."""
        added = max(tokens + tokens // 20, self.least) - self.known
        return self._replace(added=added if self.unsized else min(added, self.added), unsized=False)


class Prompts:
    """It keeps only hashes and sizes."""

    def __init__(self) -> None:
        self._settled: dict[bytes, int] = {}

    def bound(self, api: Api, body: Json) -> Bound:
        model, previous = body["model"], text_of(body, "previous_response_id")
        digest = hashlib.sha256(_bytes([model, previous]))
        known = self._settled.get(previous.encode(), 0)
        unsized = stored = bool(body.get("conversation") or (previous and not known))
        deferred = {
            text_of(tool, "name"): len(_bytes(tool))
            for tool in objects_of(body, "tools")
            if tool.get("defer_loading")
            and isinstance(api, Messages)  # Billed once it is referred to.
        }
        text = extra = 0
        for block in _blocks(api, body):
            data = _bytes(block)
            digest.update(data)
            text += len(data)
            is_text = isinstance(block, dict) and block.get("type") in ("text", None)
            for part in () if is_text else _special(block):
                if part["type"] == "input_audio":
                    raise Refused("The proxy cannot price audio.")
                if part["type"] == "tool_reference":
                    text += deferred.get(text_of(part, "tool_name"), 0)
                elif part["type"] in _IMAGES:
                    text, extra = text - len(_bytes(part)), extra + api.image_tokens(model)
                else:
                    text, unsized = text - len(_bytes(part)), True
            if isinstance(block, dict) and "name" in block:
                text -= deferred.get(text_of(block, "name"), 0) if "defer_loading" in block else 0
                is_built_in = re.search(r"_\d{8}$", text_of(block, "type", 60))
                extra += _BUILT_IN_TOOL_TOKENS if is_built_in else 0
            if not stored and (size := self._settled.get(digest.digest())):
                known, text, extra, unsized = size, 0, 0, False
        return Bound(digest.digest(), known, text + extra, known + text // 4, unsized)

    def settle(self, bound: Bound, response_id: str, prompt: int, answer: int) -> None:
        self._settled[bound.key] = prompt
        if response_id:
            self._settled[response_id.encode()] = prompt + answer
        while len(self._settled) > _MOST_KEPT:
            del self._settled[next(iter(self._settled))]


def _blocks(api: Api, body: Json) -> Iterator[Any]:
    """The prompt's pieces, less what changes from one request to the next and is not billed."""
    for field in api.prompt_fields:
        for item in _listed(body.get(field)):
            if isinstance(item, dict) and "role" in item and "content" in item:
                yield {name: value for name, value in item.items() if name != "content"}
                pieces = _listed(item["content"])
            else:
                pieces = [item]
            for piece in pieces:
                if not isinstance(piece, dict):
                    yield piece
                elif not _is_billing_line(piece.get("text")):
                    yield {name: value for name, value in piece.items() if name != "cache_control"}


def _is_billing_line(text: object) -> bool:
    return isinstance(text, str) and len(text) < 500 and text.startswith("x-anthropic-billing-")


def _listed(value: object) -> list[Any]:
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return value if isinstance(value, list) else [] if value is None else [value]


def _special(value: object) -> Iterator[Json]:
    """Attachments, in a message or a tool's result. A tool's own arguments are only text."""
    if isinstance(value, list):
        for item in value:
            yield from _special(item)
    elif isinstance(value, dict):
        if value.get("type") in _SPECIAL and object_of(value, "source").get("type") != "text":
            yield value
        else:
            for name in ("content", "output", "tool_references"):
                yield from _special(value.get(name))


def _bytes(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # Half of a character, as JavaScript leaves when it cuts a text.
        return json.dumps(value).encode()
