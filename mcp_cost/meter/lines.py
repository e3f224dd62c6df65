"""What the lines of one transcript say about spend. Conversation text goes no further."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from mcp_cost.clock import parse_iso
from mcp_cost.hints import Any, NamedTuple
from mcp_cost.meter.usage import Usage, count, read_usage
from mcp_cost.money import MAX_USD, microcents

# Real ids have 20 characters or more. Some gateways give every response the same short one.
_SHORT_ID = 16
_NOT_A_PROMPT = (
    "<task-notification",
    "<local-command",
    "<command-name",
    "<bash-",
    "<teammate-message",
    "[Request interrupted",
)
_MOST_RECOVERY_TRIES = 32
_new = tuple.__new__  # Builds a named tuple without a call into Python.
_decode = json.JSONDecoder(strict=False).raw_decode
# Searched for in a line's first bytes. A quote inside a JSON string is escaped, so no text matches.
_HEAD_BYTES = 600
_find_role = re.compile(rb'"role":"(?:user","content":\[\{[^{\[]*"type":"tool_result"|(a))').search
_find_id = re.compile(rb'"id":"(msg_[^"]{12,190})"').search
_find_output = re.compile(rb'"output_tokens":(\d{1,12})[,}]').search


class Pass(NamedTuple):
    """One billed pass of a model. A request has one, or more with `iterations`."""

    model: str
    usage: Usage
    in_cli_total: bool = True


class Request(NamedTuple):
    key: str
    session: str
    agent: str  # Empty for the main loop.
    at_ms: int
    final: bool
    context: int  # Prompt size of the last pass, or 0 for a side call.
    passes: tuple[Pass, ...]

    @property
    def rank(self) -> tuple[int, bool, bool, int]:
        """Of several lines for one request, the highest ranked is believed."""
        return self.passes[0].usage.output, self.final, not self.agent, self.at_ms


class Facts:
    """Everything found in one stretch of one file."""

    def __init__(self, session: str, agent: str, cursor: dict[str, Any], mtime_ms: int) -> None:
        self.session, self.agent, self.mtime_ms = session, agent, mtime_ms
        self.cursor = cursor  # What the next stretch needs to know about this one.
        self.requests: dict[tuple[str, str], Request] = {}
        self.prompts: list[tuple[str, int]] = []
        self.totals: list[tuple[str, int, int]] = []
        self.compactions: list[tuple[str, int]] = []
        self.uses: dict[str, tuple[str, str, int]] = {}
        self.projects: dict[str, tuple[int, str]] = {}
        self.births: dict[str, int] = {}
        self.agent_types: dict[tuple[str, str], str] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Plain tuples cross between processes several times faster than named ones."""
        plain = [
            (*r[:6], [(p[0], p[1][:], p[2]) for p in r.passes]) for r in self.requests.values()
        ]
        return {**vars(self), "requests": plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, requests={})
        for key, session, agent, at_ms, final, context, listed in state["requests"]:
            passes = tuple([_new(Pass, (p[0], _new(Usage, p[1]), p[2])) for p in listed])
            request = _new(Request, (key, session, agent, at_ms, final, context, passes))
            self.requests[key, session] = request

    def add_lines(self, lines: Iterable[bytes]) -> None:
        """Decoding is most of a scan's time, so lines that can add nothing are passed over."""
        held: list[bytes] = []  # Neighbouring lines of one response.
        held_id = None
        for line in lines:
            role = _find_role(line, 0, _HEAD_BYTES)
            if role and not role[1] and line.find(b'"assistant"', 0, _HEAD_BYTES) < 0:
                continue  # A tool result: most of a history's bytes, and never a charge.
            found = _find_id(line, 0, _HEAD_BYTES) if role and self.projects else None
            message_id = found[1] if found else None
            if held and message_id != held_id:
                self._add_response_lines(held)
                held = []
            if message_id:
                held.append(line)
                held_id = message_id
            else:
                self.add_line(line)
        if held:
            self._add_response_lines(held)

    def _add_response_lines(self, lines: list[bytes]) -> None:
        """A whole, final last line settles the request, unless an earlier one has more to tell."""
        last = records(lines.pop())
        settled = -1
        if lines and isinstance(last, tuple):
            message = _object(last[0].get("message"))
            if message.get("stop_reason") is not None:
                settled = count(_object(message.get("usage")).get("output_tokens")) or -1
        for line in lines:
            output = _find_output(line, line.rfind(b'"usage":'))
            if (
                not output
                or int(output[1]) > settled
                or line.find(b'"type":"tool_use"') >= 0
                # A crash can run two records together.
                or line.find(b'{"parentUuid"', 1) >= 0
                or line.find(b'"cost-state"') >= 0
            ):
                self.add_line(line)
        for record in last:
            self._add(record)

    def add_line(self, line: bytes) -> None:
        if (
            b'"usage"' in line
            or b'"user"' in line
            or b'"cost-state"' in line
            or b'"model_call"' in line
            or b'"compact_boundary"' in line
            or not self.cursor.get("at_ms")
        ):
            for record in records(line):
                self._add(record)

    def _add(self, record: dict[str, Any]) -> None:
        session = record.get("sessionId")
        if session != self.session:
            session = _name(session) or self.session
        at_ms = parse_iso(record.get("timestamp"))
        if at_ms:
            if "at_ms" not in self.cursor and not self.agent and not record.get("isSidechain"):
                self.births[session] = at_ms
            self.cursor["at_ms"] = at_ms
        else:
            at_ms = self.cursor.get("at_ms") or self.mtime_ms
        if session not in self.projects and (cwd := _name(record.get("cwd"), 1000)):
            self.projects[session] = (at_ms, cwd)
        agent = record.get("agentId", "")
        if agent != self.agent:
            agent = _name(agent) or self.agent
        if not agent and record.get("isSidechain"):
            agent = "sidechain"

        kind = record.get("type")
        if kind == "assistant":
            self._response(record, session, agent, at_ms)
        elif kind == "user" and not agent:
            self._prompt(record, session, at_ms)
        elif kind == "progress":
            data = _object(record.get("data"))
            inner = _object(data.get("message"))
            if data.get("type") == "agent_progress" and inner.get("type") == "assistant":
                agent = _name(data.get("agentId")) or agent or "sidechain"
                self._response(inner, session, agent, parse_iso(inner.get("timestamp")) or at_ms)
        elif kind == "attachment":
            self._side_call(record, session, agent or "model-calls", at_ms)
        elif kind == "cost-state":
            total = record.get("totalCostUSD")
            # A total with guessed prices in it would turn the guess into unitemised spend.
            guessed = record.get("hasUnknownModelCost")
            if isinstance(total, (int, float)) and 0 < total <= MAX_USD and not guessed:
                self.totals.append((session, at_ms, microcents(total)))
        elif record.get("subtype") == "compact_boundary" and not agent:
            self.compactions.append((session, at_ms))

    def _response(self, record: dict[str, Any], session: str, agent: str, at_ms: int) -> None:
        message = _object(record.get("message"))
        raw, model = _object(message.get("usage")), _name(message.get("model")) or "unknown"
        if model == "<synthetic>":
            return
        passes, context = _passes(model, raw)
        if not passes:
            return
        key = _name(message.get("id"))
        if len(key) < _SHORT_ID:
            usage = passes[0].usage
            counts = f"{session}:{usage.input}:{usage.cache_read}:{usage.cache_write}"
            key = f"{key}:{_name(record.get('requestId')) or counts}"
        final = message.get("stop_reason") is not None
        self._keep(_new(Request, (key, session, agent, at_ms, final, context, passes)))
        if agent and (agent_type := _name(record.get("attributionAgent"))):
            self.agent_types[session, agent] = agent_type
        content = message.get("content")
        for block in content if isinstance(content, list) else ():
            if isinstance(block, dict) and block.get("type") == "tool_use":
                self._use(block, session, at_ms)

    def _side_call(self, record: dict[str, Any], session: str, agent: str, at_ms: int) -> None:
        """Compaction and `/btw`: the model is on one line and the usage on a later one."""
        call = _object(record.get("attachment"))
        if call.get("type") != "model_call":
            return
        slot = f"model:{_name(call.get('source'), 20)}"
        if model := _name(_object(call.get("sent")).get("model")):
            self.cursor[slot] = model
        came = _object(call.get("came"))
        passes, _ = _passes(self.cursor.get(slot, "unknown"), _object(came.get("usage")))
        if passes:
            key = f"call:{_name(came.get('requestId')) or _name(record.get('uuid')) or at_ms}"
            self._keep(Request(key, session, agent, at_ms, True, 0, passes))

    def _keep(self, request: Request) -> None:
        known = self.requests.get((request.key, request.session))
        if known is None or request.rank > known.rank:
            self.requests[request.key, request.session] = request

    def _prompt(self, record: dict[str, Any], session: str, at_ms: int) -> None:
        content = _object(record.get("message")).get("content")
        if isinstance(content, list) and content:
            first = _object(content[0])
            content = None if first.get("type") == "tool_result" else first.get("text", "")
        if not isinstance(content, str) or record.get("isMeta") or record.get("isCompactSummary"):
            return
        if content.startswith("<command-") and (
            command := re.search(r"<command-name>/([\w.-]+:[\w.:-]+)<", content[:400])
        ):
            self.uses[f"{_name(record.get('uuid'))}:{at_ms}"] = (command[1], session, at_ms)
        if (
            record.get("turnOrigin") in (None, "human", "sdk")
            and _object(record.get("origin")).get("kind") in (None, "human")
            and not content.startswith(_NOT_A_PROMPT)
        ):
            self.prompts.append((session, at_ms))

    def _use(self, block: dict[str, Any], session: str, at_ms: int) -> None:
        """Note the use of a plugin's skill or agent, or of an MCP tool, by name alone."""
        name = _name(block.get("name"))
        if name in ("Skill", "Agent", "Task"):
            given = _object(block.get("input"))
            name = _name(given.get("skill") or given.get("subagent_type")).lstrip("/")
            if not re.fullmatch(r"[\w.-]+:[\w.:-]+", name):
                return
        elif not name.startswith("mcp__"):
            return
        self.uses[_name(block.get("id")) or f"{name}:{at_ms}"] = (name, session, at_ms)


def records(line: bytes) -> Iterable[dict[str, Any]]:
    """The whole JSON objects on a line, also where a crash left a torn one or NULs before them.

    An undamaged line gives a tuple.
    """
    text = line.decode("utf-8", "replace")
    try:
        record, end = _decode(text)
        if end == len(text) - 1 and type(record) is dict:
            return (record,)
    except (ValueError, RecursionError):
        pass
    return _recover(text.rstrip("\0\r\n\t "))


def _recover(text: str) -> Iterator[dict[str, Any]]:
    start, tries = text.find("{"), 0
    while start >= 0 and tries < _MOST_RECOVERY_TRIES:
        try:
            record, end = _decode(text, start)
        except (ValueError, RecursionError):
            tries += 1
            restart = re.compile(r'(?<=\0)\{|\{"(?:parentUuid|isSidechain|type)"')
            found = restart.search(text, start + 1)
            start = found.start() if found else -1
            continue
        # An object found inside a torn record is followed by the rest of that record.
        if not tries or end == len(text) or text[end] in "{\0":
            yield record
        start = text.find("{", end)


def _passes(model: str, raw: dict[str, Any]) -> tuple[tuple[Pass, ...], int]:
    """The passes a response was billed for, and the context size it ended with."""
    top = read_usage(raw)
    passes, context = [_new(Pass, (model, top, True))], top.prompt
    listed = raw.get("iterations")
    if listed and isinstance(listed, list):
        iterations = [item for item in listed if isinstance(item, dict)]
        kinds = [item.get("type") for item in iterations]
        fallback_at = max((i for i, k in enumerate(kinds) if k == "fallback_message"), default=0)
        for index, (kind, item) in enumerate(zip(kinds, iterations)):
            usage, own_model = read_usage(item), _name(item.get("model")) or model
            if own_model == model:
                usage = usage._replace(fast=top.fast)
            usage = usage._replace(us=top.us)
            if kind in ("advisor_message", "compaction"):
                passes.append(Pass(own_model, usage, kind == "advisor_message"))
            elif index < fallback_at:
                if usage.output:
                    passes.append(Pass(own_model, usage))
            else:
                context = usage.prompt or context
    if len(passes) == 1 and not any(top[:6]):
        return (), 0
    return tuple(passes), context


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _name(value: object, most: int = 200) -> str:
    """An id or name that SQLite can store: bounded, and with no lone surrogate."""
    if not isinstance(value, str):
        return ""
    return value[:most] if value.isascii() else value[:most].encode("utf-8", "replace").decode()
