"""Read Codex's rollout files: one for each thread, a subagent's and a fork's included."""

from __future__ import annotations

import glob
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mcp_cost.apps.codex import APP, home
from mcp_cost.clock import FOREVER_MS, SECOND_MS, parse_iso
from mcp_cost.core.payers import CREDITS, PLAN, UNKNOWN
from mcp_cost.core.usage import Counts, Usage, count
from mcp_cost.fields import object_in, object_of, objects_of, text_of
from mcp_cost.ledger import jsonl
from mcp_cost.ledger.history import (
    UNIQUE_ID_LENGTH,
    AllowanceReading,
    Bookmark,
    Facts,
    History,
    Stretch,
    as_title,
)
from mcp_cost.providers.openai import at_tier
from mcp_cost.providers.openai.usage import read_usage
from mcp_cost.providers.prices import provider_of
from mcp_cost.text import storable

_PLAIN, _COMPRESSED = ".jsonl", ".jsonl.zst"
_OPENING = b'{"timestamp":'
_HEAD_BYTES, _TAIL_BYTES = 200, 2000
# Nearly all of a file's bytes are in these lines, so they are not decoded.
_NO_SPEND = re.compile(
    rb'"type": ?"(?:response_item|world_state|event_msg", ?"payload": ?\{"type": ?"'
    rb"(?!token_count|task_started|thread_settings_applied))"
)
_RECORDS_FROM_VERSION = (0, 153)
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


class Rollouts(History):
    app = APP.name
    leaves_out = (
        "Codex's history leaves out fees for web searches, runs with --ephemeral, "
        "and compaction in older versions."
    )

    def folders(self) -> list[str]:
        return [os.path.join(home(self.env), name) for name in ("sessions", "archived_sessions")]

    def find(self, folders: Iterable[str]) -> Iterator[str]:
        # A hook runs with no packages. It can do without: only threads long idle are compressed.
        return jsonl.find(folders, (_PLAIN,) if sys.flags.no_site else (_PLAIN, _COMPRESSED))

    def of_session(self, session: str, transcript: str) -> list[str]:
        """A subagent's file is in the folder of the day it began, and names its session at once."""
        if not transcript:
            return [path for path in self.files() if session in path or _is_of(session, path)]
        today = self.folders()[0]
        for _ in ("year", "month", "day"):
            today = max(glob.glob(os.path.join(glob.escape(today), "[0-9]*")), default=today)
        name, near = os.path.basename(transcript), self.find({os.path.dirname(transcript), today})
        later = (path for path in near if os.path.basename(path) > name or session in path)
        return sorted({transcript, *(path for path in later if _is_of(session, path))})

    def read(self, path: str, bookmark: Bookmark) -> Stretch | None:
        if not path.endswith(_COMPRESSED):
            return jsonl.read(path, bookmark, lambda *given: _collect(path, *given))
        if not (stamp := self.stamp(path)):
            return None
        problems: list[str] = []
        facts = _collect(path, _decompressed(path, problems), {}, stamp.changed_ms)
        facts.problems += problems
        return Stretch(path, Bookmark(stamp.version, stamp.size), facts, stamp.size)

    def title(self, session: str, transcript: str) -> str:
        """The name that it was given last, else its first prompt."""
        index = _lines(os.path.join(home(self.env), "session_index.jsonl"))
        names = [text_of(object_in(one), "thread_name") for one in index if session.encode() in one]
        if names and names[-1]:
            return as_title(names[-1])
        path = transcript or next((path for path in self.files() if session in path), "")
        for line in islice(_lines(path), 100):
            payload = object_of(object_in(line), "payload")
            item = object_of(payload, "item")
            if payload.get("type") == "user_message":
                return as_title(text_of(payload, "message"))
            if item.get("type") == "UserMessage":
                texts = [text_of(block, "text") for block in objects_of(item, "content")]
                return as_title(" ".join(texts))
        return ""


def _is_of(session: str, path: str) -> bool:
    try:
        with open(path, "rb") as file:
            head = file.read(1024)
    except OSError:
        return False
    named = rb'"(?:id|session_id|parent_thread_id)": ?"%s"' % re.escape(session.encode())
    return bool(re.search(named, head.partition(b"\n")[0]))


def _lines(path: str) -> Iterator[bytes]:
    return _decompressed(path, []) if path.endswith(_COMPRESSED) else jsonl.lines(path)


def _decompressed(path: str, problems: list[str]) -> Iterator[bytes]:
    import zstandard  # A hook never gets here.

    try:
        with open(path, "rb") as file:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            readline = io.BufferedReader(stream, 2**18).readline
            yield from iter(lambda: readline(jsonl.MAX_LINE_BYTES), b"")
    except (OSError, zstandard.ZstdError) as error:
        problems.append(f"Could not read all of {path}: {error}")


def read_allowance(limits: dict[str, Any], at_ms: int) -> tuple[str, list[AllowanceReading]]:
    """Who paid for the response that came with these `rate_limits`, and the plan's windows."""
    plan, readings = text_of(limits, "plan_type", 100), []
    for window in (object_of(limits, "primary"), object_of(limits, "secondary")):
        used, minutes = window.get("used_percent"), round(count(window.get("window_minutes")), -1)
        resets = window.get("resets_at")
        resets_ms = resets * SECOND_MS if type(resets) is int and 0 < resets < 2**36 else None
        if isinstance(used, (int, float)) and 0 <= used <= 1000:
            readings.append(AllowanceReading(str(minutes), at_ms, used, minutes, resets_ms, plan))
    used_up = any(one.used >= 100 and (one.resets_ms or FOREVER_MS) > at_ms for one in readings)
    if "usage_based" in plan or (used_up and object_of(limits, "credits").get("has_credits")):
        return CREDITS, readings
    return PLAN if plan or readings else UNKNOWN, readings


def _collect(path: str, lines: Iterable[bytes], cursor: dict[str, Any], changed_ms: int) -> Facts:
    name = storable(os.path.basename(path).partition(".")[0][-36:])
    reader = _RolloutReader(_Thread(name, changed_ms))
    vars(reader.thread).update(cursor)
    for line in lines:
        # A crash can tear a line, and another record then follows on it.
        if not _NO_SPEND.search(line, 0, _HEAD_BYTES) or line.find(_OPENING, -_TAIL_BYTES) > 0:
            reader.take(object_in(line, _OPENING))
    reader.pause()
    cursor.update(vars(reader.thread))
    return reader.facts


class _Thread:
    """What a file has said so far. It is saved with the bookmark."""

    def __init__(self, name: str, at_ms: int) -> None:
        self.id = self.session = name
        self.agent = self.model = self.tier = self.turn = ""
        self.ancestor = ""  # The earliest known thread that it was forked from.
        self.began, self.at_ms, self.payer = False, at_ms, UNKNOWN
        self.total: list[object] = [0, 0]  # Input and output so far, a parent's included.
        self.is_recorded = False  # The next change in that total is counted elsewhere.
        self.is_opening = True  # Every line so far was written at once.
        # Who paid for a request shows only once its tools have run.
        self.waiting: list[tuple[str, int, str, Counts, bool]] = []

    @property
    def is_replay(self) -> bool:
        """A fork begins with its parent's turns, stamped afresh. An id begins with its time."""
        is_earlier = bool(self.ancestor) and self.turn[:13] < self.id[:13]
        return is_earlier and all(map(_TIME_ORDERED_ID.match, (self.turn, self.id)))


class _RolloutReader:
    def __init__(self, thread: _Thread) -> None:
        self.thread, self.facts = thread, Facts()

    def take(self, record: dict[str, Any]) -> None:
        thread, payload = self.thread, object_of(record, "payload")
        kind = payload.get("type") if record.get("type") == "event_msg" else record.get("type")
        at_ms = parse_iso(record.get("timestamp")) or thread.at_ms
        thread.is_opening &= not thread.began or at_ms - thread.at_ms < SECOND_MS
        thread.at_ms = at_ms
        if kind in ("task_started", "turn_context"):
            thread.turn = text_of(payload, "turn_id", 100)
            thread.model = text_of(payload, "model", 200) or thread.model
        if kind == "session_meta":
            self._begin(payload)
        elif kind == "thread_settings_applied":
            thread.tier = text_of(object_of(payload, "thread_settings"), "service_tier", 20)
        elif kind == "token_usage_record":
            self._take_record(payload)
        elif kind == "token_count":
            self._take_count(object_of(payload, "info"))
            self._take_limits(object_of(payload, "rate_limits"))
            self._book()
        elif kind in ("task_started", "compacted") and not (thread.agent or thread.is_replay):
            moments = self.facts.prompts if kind == "task_started" else self.facts.compactions
            moments.append((thread.session, at_ms))

    def pause(self) -> None:
        """The last request counts now. If its payer is still to show, it will be booked again, a
        moment later so as to outrank this."""
        last = self.thread.waiting[-1:] if self.thread.payer == UNKNOWN else []
        self._book()
        self.thread.waiting = [(one[0], one[1] + 1, *one[2:]) for one in last]

    def _book(self) -> None:
        thread = self.thread
        for key, at_ms, model, usage, final in thread.waiting:
            self.facts.add_request(
                *(thread.session, key, at_ms, model, Usage(*usage)),
                provider=provider_of(model) or UNKNOWN,
                payer=thread.payer,
                agent=thread.agent,
                final=final,
            )
        thread.waiting = []

    def _begin(self, meta: dict[str, Any]) -> None:
        thread, facts = self.thread, self.facts
        named = text_of(meta, "id", 100) or thread.id
        if thread.began:  # An ancestor's, or its own again.
            thread.ancestor = thread.ancestor if named == thread.id else named
            return
        source = object_of(meta, "source")
        spawn = object_of(source.get("subagent"), "thread_spawn")
        parent = text_of(meta, "parent_thread_id", 100) or text_of(spawn, "parent_thread_id", 100)
        thread.id, thread.session = named, text_of(meta, "session_id", 100) or parent or named
        thread.agent = "" if named == thread.session else named
        thread.began, thread.ancestor = True, text_of(meta, "forked_from_id", 100)
        version = tuple(map(int, re.findall(r"\d{1,9}", text_of(meta, "cli_version", 40))))
        thread.is_recorded = bool(thread.ancestor) and version >= _RECORDS_FROM_VERSION
        born_ms = parse_iso(meta.get("timestamp")) or thread.at_ms
        if folder := text_of(meta, "cwd"):
            facts.projects[thread.session] = (born_ms, folder)
        if branch := text_of(object_of(meta, "git"), "branch", 200):
            facts.branches.append((thread.session, thread.agent, born_ms, branch))
        if not thread.agent:
            facts.births[thread.session] = born_ms
        elif role := text_of(spawn, "agent_role", 200) or text_of(source, "subagent", 200):
            facts.agent_types[thread.session, thread.agent] = role

    def _take_record(self, record: dict[str, Any]) -> None:
        thread, key = self.thread, text_of(record, "response_id", 200)
        thread.is_recorded = True
        if len(key) < UNIQUE_ID_LENGTH:
            key = f"{thread.id}:{thread.at_ms}:{key}"
        if record.get("thread_id", thread.id) == thread.id:
            self._add(key, text_of(record, "model", 200), object_of(record, "usage"), final=True)

    def _take_count(self, info: dict[str, Any]) -> None:
        """The older format, which has no ids, and repeats its last count until the total moves."""
        thread, given = self.thread, object_of(info, "total_token_usage")
        total: list[object] = [given.get("input_tokens"), given.get("output_tokens")]
        if total == thread.total or not all(type(tokens) is int for tokens in total):
            return
        was_recorded, thread.is_recorded, thread.total = thread.is_recorded, False, total
        if was_recorded or thread.is_replay:
            return
        # A replay keeps its turn's id, and two subagents with equal totals do not share one.
        has_turn = len(thread.turn) >= UNIQUE_ID_LENGTH
        key = f"{thread.turn if has_turn else thread.ancestor or thread.id}:{total[0]}:{total[1]}"
        may_be_replay = bool(thread.ancestor) and thread.is_opening  # So the original outranks it.
        self._add(key, "", object_of(info, "last_token_usage"), final=not may_be_replay)

    def _take_limits(self, limits: dict[str, Any]) -> None:
        thread = self.thread
        if limits and not thread.is_replay:
            thread.payer, readings = read_allowance(limits, thread.at_ms)
            if limits.get("limit_id") in (None, "codex"):  # Some models have one of their own.
                self.facts.allowances.update((one.window, one) for one in readings if one.minutes)

    def _add(self, key: str, model: str, raw: dict[str, Any], *, final: bool) -> None:
        thread = self.thread
        usage = read_usage(raw, thread.tier)
        if usage.prompt or usage.output:
            model = at_tier(model or thread.model or UNKNOWN, thread.tier)
            thread.waiting.append((key, thread.at_ms, model, usage, final))


HISTORY = Rollouts
