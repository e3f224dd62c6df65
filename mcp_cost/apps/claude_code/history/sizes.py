"""What each request in a transcript added to its context, as names and sizes. No text is kept."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from mcp_cost.apps.claude_code.history.lines import SYNTHETIC, Lines
from mcp_cost.apps.claude_code.history.records import Loads, recover
from mcp_cost.fields import object_of, text_of
from mcp_cost.ledger import causes, jsonl
from mcp_cost.ledger.history import UNIQUE_ID_LENGTH, Entry, Measured, Stretch

# An image, a document or a loaded tool is not billed by its bytes. This is about 1,500 tokens.
_OPAQUE_BYTES = 6000
_OPAQUE = ("image", "document", "tool_reference")
_SUBAGENT_TOOLS = ("Agent", "Task", "TaskOutput", "AgentOutputTool", "Workflow")
_FROM_SUBAGENTS = ("<task-notification", "<teammate-message")
_PROMPT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MOST_OPEN_CALLS = 200  # A call that was interrupted never gets its result.

# A quote inside a JSON string is escaped, so no conversation text can match any of these.
_HEAD_BYTES, _NEWLINE = 600, ord("\n")
# How a line of the file's own loop begins.
_IN_MAIN_FILE = re.compile(rb'\{"parentUuid":[^,]*,"isSidechain":false')
_IN_AGENT_FILE = re.compile(rb'\{"parentUuid":')
_SESSION = re.compile(rb'"sessionId":"([\w-]{1,200})"')
_FIRST_TYPE = re.compile(rb'"type":"([a-z-]+)"')
_BULKY = (b"api-request", b"progress", b"file-history")  # Large, and never in the context.
_PLAIN = re.compile(  # How the message of a result, or of one block of a response, begins.
    rb'"message":\{(?:"role":"user","content":\[\{"tool_use_id":"(?P<answered>[\w-]+)",'
    rb'"type":"tool_result","content":"'
    rb'|(?:"model":"[^"<]*",)?"id":"(?P<response>[\w-]{%d,200})"[^[<]*\[\{"type":"(?:text","text":'
    rb'|(?P<thinking>thinking)","thinking":|tool_use","id":"(?P<call>[\w-]+)",'
    rb'"name":"(?P<tool>[\w.-]{1,200})","input":))' % UNIQUE_ID_LENGTH
)


class Sizes(Lines):
    """Collects one stretch of one file. A response or a call may run on into the next."""

    def __init__(self, session: str, agent: str, cursor: dict[str, Any], mtime_ms: int) -> None:
        super().__init__(session, agent, cursor, mtime_ms)
        self.entries: list[Entry] = []
        self.sessions = {session}
        # By loop: the entry to come, but with the last response's identity in place of its id.
        self._open: dict[str, list[Any]] = cursor.setdefault("open", {"": [None, False, {}]})
        self._calls: dict[str, str] = cursor.setdefault("calls", {})  # Their causes.

    def add_lines(self, lines: Iterable[bytes], loads: Loads) -> None:
        for line in self._after_measuring_in_place(lines):
            if _is_bulky(line):
                continue
            try:
                found = [loads(line)]
            except (ValueError, RecursionError):
                found = list(recover(line))
            for record in found:
                if type(record) is dict:
                    self._measure(record)
        for call in list(self._calls)[:-_MOST_OPEN_CALLS]:
            del self._calls[call]

    def _after_measuring_in_place(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Ordinary lines are measured undecoded, which halves the time. The rest are handed on.

        A response on the same line as a record that a crash tore is missed, and so is "other".
        """
        calls, loops = self._calls, self._open
        head = (_IN_AGENT_FILE if self.agent else _IN_MAIN_FILE).match
        session_mark = f'"sessionId":"{self.session}"'.encode()
        for line in lines:
            if line[-1] != _NEWLINE:
                continue  # The bookmark stays before it, so it would be counted twice.
            at = line.find(b'"message":{', 0, _HEAD_BYTES)
            start = _PLAIN.match(line, at) if at > 0 and head(line) else None
            if not start:
                yield line
                continue
            answered, response, thinking, call, tool = start.groups()
            at = start.end()
            if answered:
                end = line.find(b',"toolUseResult":', at)
                end = line.rfind(b"}]}", at, end)
                if end < 0 or (len(calls) > 1 and line.find(b'"tool_use_id":', at, end) >= 0):
                    yield line  # It is torn, or holds a second result.
                    continue
                cause = calls.pop(answered.decode(), causes.OTHER)
            else:
                end = line.find(b'}],"stop_', at)
                if end < 0 or line.find(b'},{"type":', at, end) >= 0:
                    yield line
                    continue
                if thinking and (signed := line.rfind(b'"signature":', at, end)) >= 0:
                    end = signed
                cause, name = causes.OUTPUT, response.decode()
                if name != loops[""][0]:
                    self._opens("", name, name)
                    if line.rfind(session_mark) < 0 and (named := _SESSION.search(line)):
                        session_mark = named[0]
                        self.sessions.add(named[1].decode())
                if call:
                    calls[call.decode()] = _of_tool(tool.decode())
            added = loops[""][2]
            added[cause] = added.get(cause, 0) + end - at

    def _opens(self, loop: str, name: str, identity: object) -> bool:
        """Whether this line starts a response, which takes a line for each block."""
        last, compacted, added = self._open.get(loop) or (None, False, {})
        if identity == last:
            return False
        self.entries.append((loop, causes.response_id(name), compacted, added))
        self._open[loop] = [identity, False, {}]
        return True

    def _measure(self, record: dict[str, Any]) -> None:
        loop = ""  # The file's own. Old transcripts also hold their subagents' lines.
        if not self.agent and record.get("isSidechain"):
            loop = text_of(record, "agentId", 200) or "sidechain"
        kind = record.get("type")
        if kind == "assistant":
            self._answer(record, loop)
        elif kind == "user":
            self._message(record, loop)
        elif kind == "attachment" and isinstance(rendered := record.get("rendered"), list):
            queued = object_of(record, "attachment").get("type") == "queued_command"
            self._grow(loop, causes.PROMPTS if queued else causes.REMINDERS, _size(rendered))
        elif record.get("subtype") == "compact_boundary":
            self._open[loop] = [None, True, {}]

    def _answer(self, record: dict[str, Any], loop: str) -> None:
        message = object_of(record, "message")
        if message.get("model") == SYNTHETIC:
            return
        name = text_of(message, "id", 200)
        identity: object = name
        if len(name) < UNIQUE_ID_LENGTH:  # Some gateways give every response one id.
            counts = [object_of(message, "usage").get(field) for field in _PROMPT_FIELDS]
            identity = [name, record.get("requestId") or counts]
        if self._opens(loop, name, identity):
            self.sessions.add(text_of(record, "sessionId", 200) or self.session)
        content = message.get("content")
        for block in content if type(content) is list else ():
            if type(block) is dict and block.get("type") == "tool_use":
                self._calls[text_of(block, "id", 200)] = _of_tool(text_of(block, "name", 200))
        self._grow(loop, causes.OUTPUT, _size(content))

    def _message(self, record: dict[str, Any], loop: str) -> None:
        content = object_of(record, "message").get("content")
        for block in content if type(content) is list else [{"text": content}]:
            if type(block) is not dict:
                continue
            if block.get("type") == "tool_result":
                cause = self._calls.pop(text_of(block, "tool_use_id", 200), causes.OTHER)
            elif record.get("isCompactSummary"):
                cause = causes.SUMMARIES
            elif text_of(block, "text", 40).startswith(_FROM_SUBAGENTS):
                cause = causes.SUBAGENTS
            else:
                cause = causes.REMINDERS if record.get("isMeta") else causes.PROMPTS
            self._grow(loop, cause, _size([block]))

    def _grow(self, loop: str, cause: str, size: int) -> None:
        added = (self._open.get(loop) or self._open.setdefault(loop, [None, False, {}]))[2]
        added[cause] = added.get(cause, 0) + size


def measured(stretch: Stretch, sizes: Sizes) -> Measured:
    entries = json.dumps(sizes.entries, separators=(",", ":"), check_circular=False)
    reached = jsonl.with_cursor(stretch.bookmark, sizes.cursor)
    return Measured(stretch.path, reached.offset - stretch.size, reached, sizes.sessions, entries)


@lru_cache(maxsize=1024)
def _of_tool(name: str) -> str:
    """The cause that a tool's results count toward. An MCP server's tools are one cause."""
    if name in _SUBAGENT_TOOLS:
        return causes.SUBAGENTS
    if name.startswith("mcp__"):
        return f"mcp:{name.split('__')[1]}"
    return f"tool:{name}" if name else causes.OTHER


def _is_bulky(line: bytes) -> bool:
    kind = _FIRST_TYPE.search(line, 0, _HEAD_BYTES)
    return bool(kind and kind[1].startswith(_BULKY))


def _size(content: object, depth: int = 2) -> int:
    """About how many bytes of a message's content the model is sent."""
    if type(content) is str:
        return len(content.encode("utf-8", "replace"))
    size = 0
    for block in content if type(content) is list and depth else ():
        if type(block) is not dict:
            continue
        kind = block.get("type")
        if kind in _OPAQUE:
            size += _OPAQUE_BYTES
        elif kind == "tool_use":
            size += len(str(block.get("input")))
        else:
            inner = block.get("text") or block.get("thinking") or block.get("content")
            size += _size(inner, depth - 1)
    return size
