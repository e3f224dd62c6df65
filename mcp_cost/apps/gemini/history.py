"""Read Gemini CLI's chats: a file of lines for each agent, or in older versions one document."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from mcp_cost.apps.gemini import APP, home
from mcp_cost.clock import parse_iso
from mcp_cost.core.payers import UNKNOWN
from mcp_cost.errors import UserError
from mcp_cost.fields import object_in, object_of, objects_of, text_of
from mcp_cost.files import read_small
from mcp_cost.ledger import jsonl
from mcp_cost.ledger.history import UNIQUE_ID_LENGTH, Bookmark, Facts, History, Stretch, as_title
from mcp_cost.providers.google.usage import read_usage
from mcp_cost.providers.prices import provider_of
from mcp_cost.text import decode, storable

_ENDINGS = (".jsonl", ".json")
_OPENING = b'{"id":'
_MOST_DOCUMENT_BYTES = 256 * 2**20
_API_NAMES = {
    "input": "promptTokenCount",
    "cached": "cachedContentTokenCount",
    "tool": "toolUsePromptTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
}


class Chats(History):
    app = APP.name
    leaves_out = "Gemini CLI's history leaves out its router's and other side calls, and who paid."

    def folders(self) -> list[str]:
        """The second is used under macOS's sandbox."""
        above, name = os.path.split(home(self.env))
        return [os.path.join(above, *inner, name, "tmp") for inner in ((), (".cache",))]

    def find(self, folders: Iterable[str]) -> Iterator[str]:
        patterns = (os.path.join(glob.escape(folder), "*", "chats") for folder in folders)
        return jsonl.find([chats for one in patterns for chats in glob.glob(one)], _ENDINGS)

    def of_session(self, session: str, transcript: str) -> list[str]:
        if not transcript:
            return [path for path in self.files() if session in path or _is_main(session, path)]
        agents = os.path.join(os.path.dirname(transcript), session)
        return [transcript, *jsonl.find([agents], _ENDINGS)]

    def read(self, path: str, bookmark: Bookmark) -> Stretch | None:
        if path.endswith(".jsonl"):
            return jsonl.read(
                path, bookmark, lambda lines, *rest: _collect(path, _on(lines), *rest)
            )
        if not (stamp := self.stamp(path)):
            return None
        try:
            facts = _collect(path, _in_document(path), {}, stamp.changed_ms)
        except UserError as error:
            facts = Facts()
            facts.problems.append(str(error))
        return Stretch(path, Bookmark(stamp.version, stamp.size), facts, stamp.size)

    def title(self, session: str, transcript: str) -> str:
        """Its summary, else its first prompt."""
        path = transcript or next((one for one in self.files() if _is_main(session, one)), "")
        summary = prompt = ""
        lines = (one for one in jsonl.lines(path) if b'"summary"' in one or not prompt)
        with suppress(UserError):
            for record in _in_document(path) if path.endswith(".json") else map(object_in, lines):
                summary = text_of(object_of(record, "$set") or record, "summary") or summary
                prompt = prompt or _typed(record)
        return as_title(summary or prompt)


def _is_main(session: str, path: str) -> bool:
    return os.path.splitext(path)[0].endswith(f"-{session[:8]}")


def _on(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Tool results are most of the bytes. Updates such as `$set` never add a request."""
    for line in lines:
        if b'"tokens"' in line or not (b'"$' in line[:4] or b'"functionResponse"' in line[:200]):
            yield object_in(line, _OPENING)


def _in_document(path: str) -> list[dict[str, Any]]:
    """One that is half written gives nothing, and is read again once it has changed."""
    chat = object_in(read_small(path, _MOST_DOCUMENT_BYTES) or b"")
    return [chat, *objects_of(chat, "messages")]


def _typed(record: dict[str, Any]) -> str:
    """What the user typed, if this is a prompt and not something that the CLI added."""
    if record.get("type") != "user":
        return ""
    blocks = objects_of(record, "content")
    text = text_of(blocks[0], "text") if blocks else text_of(record, "content")
    return "" if text.lstrip().startswith("<") else text


def _collect(
    path: str, records: Iterable[dict[str, Any]], cursor: dict[str, Any], changed_ms: int
) -> Facts:
    facts, (folder, name) = Facts(), os.path.split(path)
    parent = "" if os.path.basename(folder) == "chats" else storable(os.path.basename(folder))
    own = cursor.get("id") or storable(os.path.splitext(name)[0])
    for record in records:
        at_ms = parse_iso(record.get("timestamp") or record.get("startTime")) or changed_ms
        if "sessionId" in record and not cursor.get("id"):
            own = cursor["id"] = text_of(record, "sessionId", 100) or own
            if project := _project(os.path.dirname(folder) if parent else folder):
                facts.projects[parent or own] = (at_ms, project)
            if not parent:
                facts.births[own] = at_ms
        elif record.get("type") == "gemini":
            model = cursor["model"] = text_of(record, "model", 200) or cursor.get("model", UNKNOWN)
            tokens = object_of(record, "tokens")
            usage = read_usage({theirs: tokens.get(ours) for ours, theirs in _API_NAMES.items()})
            # A message is written again as its tools run, and a rewound one stays paid for.
            key = text_of(record, "id", 100)
            key = key if len(key) >= UNIQUE_ID_LENGTH else f"{own}:{key or at_ms}"
            if usage.prompt or usage.output:
                provider, agent = provider_of(model) or UNKNOWN, own if parent else ""
                facts.add_request(
                    parent or own, key, at_ms, model, usage, provider=provider, agent=agent
                )
        elif not parent and _typed(record):
            facts.prompts.append((own, at_ms))
    return facts


def _project(chats: str) -> str:
    """Older versions kept only a hash of it."""
    try:
        named = read_small(os.path.join(os.path.dirname(chats), ".project_root"), 4096)
    except UserError:
        return ""
    return storable(decode(named or b"", "replace").strip())


HISTORY = Chats
