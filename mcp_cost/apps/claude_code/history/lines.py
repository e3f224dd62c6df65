"""What the lines of one transcript say about spend. Conversation text goes no further."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from mcp_cost.apps.claude_code import senders
from mcp_cost.apps.claude_code.history.records import Loads, records_on, worth_decoding
from mcp_cost.clock import DAY_MS, parse_iso
from mcp_cost.core import origins
from mcp_cost.core.events import SIDE_CALLS
from mcp_cost.core.payers import UNKNOWN
from mcp_cost.core.usage import Usage
from mcp_cost.fields import object_of
from mcp_cost.ledger.history import REFRESH_KEY, UNIQUE_ID_LENGTH, Facts, Pass
from mcp_cost.money import MAX_USD, microcents
from mcp_cost.providers.anthropic.usage import read_counts, read_usage
from mcp_cost.providers.prices import provider_of
from mcp_cost.text import storable

SYNTHETIC = "<synthetic>"  # The model of a message that Claude Code made up itself.
NAMING_TOOLS = ("Skill", "Agent", "Task")  # Their input names what a plugin gave.


class Lines(Facts):
    """Everything found in one stretch of one file."""

    def __init__(self, session: str, agent: str, cursor: dict[str, Any], mtime_ms: int) -> None:
        super().__init__()
        self.session, self.agent, self.mtime_ms = session, agent, mtime_ms
        self.cursor = cursor  # What the next stretch needs to know about this one.
        self._model = self._provider = UNKNOWN

    def add_lines(self, lines: Iterable[bytes], loads: Loads) -> None:
        for line in worth_decoding(lines, every=lambda: "at_ms" not in self.cursor):
            self._add_line(line, loads)

    def _add_line(self, line: bytes, loads: Loads) -> None:
        for record in records_on(line, loads):
            self._add(record)

    def _add(self, record: dict[str, Any]) -> None:
        session = record.get("sessionId")
        session = self.session if session == self.session else _name(session) or self.session
        at_ms = parse_iso(record.get("timestamp"))
        if at_ms:
            if "at_ms" not in self.cursor and not self.agent and not record.get("isSidechain"):
                self.births[session] = at_ms
            self._date(at_ms)
        else:
            at_ms = self.cursor.get("at_ms") or self.mtime_ms
        if session not in self.projects and (cwd := _name(record.get("cwd"), 1000)):
            self.projects[session] = (at_ms, cwd)
        agent = self._agent(_name(record.get("agentId")), record.get("isSidechain"))

        kind = record.get("type")
        if kind == "assistant":
            self._response(record, session, agent, at_ms)
        elif kind == "user" and not agent:
            self._prompt(record, session, at_ms)
        elif kind == "progress":
            data = object_of(record, "data")
            inner = object_of(data, "message")
            if data.get("type") == "agent_progress" and inner.get("type") == "assistant":
                agent = self._agent(_name(data.get("agentId")) or agent, True)
                self._response(inner, session, agent, parse_iso(inner.get("timestamp")) or at_ms)
        elif kind == "attachment":
            self._side_call(record, session, agent or SIDE_CALLS, at_ms)
        elif kind == "cost-state":
            total = record.get("totalCostUSD")
            # A total with guessed prices in it would turn the guess into unitemised spend.
            guessed = record.get("hasUnknownModelCost")
            if isinstance(total, (int, float)) and 0 < total <= MAX_USD and not guessed:
                self.totals.append((session, at_ms, microcents(total)))
        elif kind == "pr-link":
            if url := _name(record.get("prUrl"), 500):
                self.pull_requests.append((session, at_ms, url))
        elif record.get("subtype") == "compact_boundary" and not agent:
            self.compactions.append((session, at_ms))

    def _agent(self, named: str, is_sidechain: object) -> str:
        if named and named != self.agent:
            return named
        return self.agent or ("sidechain" if is_sidechain else "")

    def _date(self, at_ms: int) -> None:
        """Keep the latest time, for a total, which covers every line before it even if the clock
        was set back among them."""
        if not 0 < self.cursor.get("at_ms", 0) - at_ms < DAY_MS:
            self.cursor["at_ms"] = at_ms

    def _response(self, record: dict[str, Any], session: str, agent: str, at_ms: int) -> None:
        message = record.get("message")
        if type(message) is not dict:
            return
        model = self._shared(_name(message.get("model")) or UNKNOWN)
        passes, context = _passes(model, object_of(message, "usage"))
        if model == SYNTHETIC:
            return
        if not passes:
            # Until it ends the counts may yet come. A plugin's answer, like our stop, is free.
            if message.get("stop_reason") and not record.get("answeredWithoutRequest"):
                self.unmetered[session] = at_ms
            return
        key, usage = _name(message.get("id")), passes[0][1]
        if len(key) < UNIQUE_ID_LENGTH:
            counts = f"{session}:{usage[0]}:{usage[2]}:{usage[3] + usage[4]}"  # The input side.
            key = f"{key}:{_name(record.get('requestId')) or counts}"
        branch = record.get("gitBranch")
        self._request(
            session, agent, at_ms, key, passes, context, message.get("stop_reason"),
            _name(record.get("requestedModel")), _name(record.get("attributionAgent")),
            _name(branch) if type(branch) is str else None,
        )  # fmt: skip
        content = message.get("content")
        for block in content if isinstance(content, list) else ():
            if type(block) is dict and block.get("type") == "tool_use":
                self._use(block, session, at_ms)

    def _shared(self, model: str) -> str:
        """One string for a run of requests, which is sent between processes once."""
        if model != self._model:
            self._model, self._provider = model, provider_of(model) or UNKNOWN
        return self._model

    def _request(
        self, session: str, agent: str, at_ms: int, key: str, passes: tuple[Pass, ...],
        context: int, stop_reason: object, requested: str, agent_type: str, branch: str | None,
    ) -> None:  # fmt: skip
        """Count one line of a response, however it was decoded."""
        rank = (passes[0][1][1], stop_reason is not None, not agent, at_ms)
        requested = "" if requested == self._model else requested
        self.keep(session, key, (rank, agent, context, passes, requested, self._provider, UNKNOWN))
        if agent_type:
            self.agent_types[session, agent] = agent_type
        if branch is not None and [session, agent, branch] != self.cursor.get("branch"):
            self.cursor["branch"] = [session, agent, branch]
            # Claude Code writes HEAD outside a repository, and where no branch is checked out.
            self.branches.append((session, agent, at_ms, "" if branch == "HEAD" else branch))

    def _side_call(self, record: dict[str, Any], session: str, agent: str, at_ms: int) -> None:
        """Compaction and `/btw`: the model is on one line and the usage on a later one."""
        call = object_of(record, "attachment")
        if call.get("type") != "model_call":
            return
        slot = f"model:{_name(call.get('source'), 20)}"
        if model := _name(object_of(call, "sent").get("model")):
            self.cursor[slot] = model
        came = object_of(call, "came")
        passes, _ = _passes(self.cursor.get(slot, "unknown"), object_of(came, "usage"))
        if passes:
            ours = (call.get("source"), call.get("plugin")) == ("complete", "mcp-cost")
            name = _name(came.get("requestId")) or _name(record.get("uuid")) or at_ms
            key = f"{REFRESH_KEY if ours else 'call:'}{name}"
            provider = provider_of(passes[0][0]) or UNKNOWN
            rank = (passes[0][1][1], True, False, at_ms)
            self.keep(session, key, (rank, agent, 0, passes, "", provider, UNKNOWN))

    def _prompt(self, record: dict[str, Any], session: str, at_ms: int) -> None:
        content = object_of(record, "message").get("content")
        if isinstance(content, list) and content:
            first = content[0] if isinstance(content[0], dict) else {}
            content = None if first.get("type") == "tool_result" else first.get("text", "")
        if not isinstance(content, str) or record.get("isMeta") or record.get("isCompactSummary"):
            return
        if content.startswith("<command-") and (
            command := re.search(r"<command-name>/([\w.-]+:[\w.:-]+)<", content[:400])
        ):
            self.uses[f"{_name(record.get('uuid'))}:{at_ms}"] = (command[1], session, at_ms)
        kinds = (None, record.get("turnOrigin"), object_of(record, "origin").get("kind"))
        if all(senders.of(kind, content) in origins.PROMPTERS for kind in kinds):
            self.prompts.append((session, at_ms))

    def _use(self, block: dict[str, Any], session: str, at_ms: int) -> None:
        """Note the use of a plugin's skill or agent, or of an MCP tool, by name alone."""
        name = block.get("name")
        if name in NAMING_TOOLS:
            given = object_of(block, "input")
            name = _name(given.get("skill") or given.get("subagent_type")).lstrip("/")
            if not re.fullmatch(r"[\w.-]+:[\w.:-]+", name):
                return
        elif not (isinstance(name, str) and name.startswith("mcp__")):
            return
        name = _name(name)
        self.uses[_name(block.get("id")) or f"{name}:{at_ms}"] = (name, session, at_ms)


def _passes(model: str, raw: dict[str, Any]) -> tuple[tuple[Pass, ...], int]:
    """The passes a response was billed for, and the context size it ended with."""
    counts, listed = read_counts(raw), raw.get("iterations")
    context = counts[0] + counts[2] + counts[3] + counts[4]
    if not listed or not isinstance(listed, list):
        return ((model, counts, True),) if context or counts[1] or counts[5] else (), context
    top, extra = Usage(*counts), []
    iterations = [item for item in listed if isinstance(item, dict)]
    kinds = [item.get("type") for item in iterations]
    fallback_at = max((i for i, kind in enumerate(kinds) if kind == "fallback_message"), default=0)
    for index, (kind, item) in enumerate(zip(kinds, iterations)):
        usage, own_model = read_usage(item), _name(item.get("model")) or model
        usage = usage._replace(us=top.us, fast=top.fast if own_model == model else usage.fast)
        if kind in ("advisor_message", "compaction"):
            extra.append((own_model, usage[:], kind == "advisor_message"))
        elif index >= fallback_at:
            context = usage.prompt or context
        elif usage.output:  # A declined attempt is billed only if it had begun to answer.
            extra.append((own_model, usage[:], True))
    return ((model, counts, True), *extra) if extra or any(top[:6]) else (), context


def _name(value: object, most: int = 200) -> str:
    """An id or name that SQLite can store: bounded, and with no lone surrogate."""
    if type(value) is not str:
        return ""
    return value[:most] if value.isascii() else storable(value[:most])
