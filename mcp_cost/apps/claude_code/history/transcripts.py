"""Find transcripts and read each from where the last read stopped."""

from __future__ import annotations

import json
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader, FileIO
from typing import NamedTuple

from mcp_cost.apps.claude_code.history.lines import Facts
from mcp_cost.apps.claude_code.history.records import Loads, is_whole
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.text import storable

MAX_LINE_BYTES = 64 * 2**20
STRETCH_BYTES = 4 * 2**20  # One transaction's worth: short enough never to hold up a gate.
_FINGERPRINT_BYTES = 512
_NEWLINE = ord("\n")


class Bookmark(NamedTuple):
    """How far a file has been read, and enough to tell whether it is still the same file."""

    version: str = ""  # Set once the end is reached, so that an unchanged file is not opened.
    inode: str = ""
    offset: int = 0
    fingerprint: int = 0
    cursor: str = "{}"


class Stretch(NamedTuple):
    path: str
    bookmark: Bookmark
    facts: Facts
    size: int
    oversize_lines: int


def find(folders: Iterable[str]) -> Iterator[str]:
    """Every transcript under the folders. Links are followed, and no folder is listed twice."""
    # Links wait at the far end, so that a file with a path of its own is known by that one.
    waiting = deque((folder, os.path.realpath(folder)) for folder in folders)
    listed: set[str] = set()
    while waiting:
        folder, real = waiting.popleft()
        if real in listed:
            continue
        listed.add(real)
        for entry in _entries(folder):
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft((entry.path, os.path.join(real, entry.name)))
            elif entry.name.endswith((".jsonl", ".jsonl.record")):
                yield entry.path
            # People link Claude Code's `memory` folder to their notes, which may be vast.
            elif entry.is_symlink() and entry.name != "memory":
                target = os.path.realpath(entry.path)
                if not real.startswith(os.path.join(target, "")):  # Not a way back up.
                    waiting.append((entry.path, target))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def of_session(transcript: str) -> list[str]:
    """A session's main transcript and its agents' files."""
    return [transcript, *find([transcript.removesuffix(".jsonl")])]


def version(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def read_stretch(
    path: str, bookmark: Bookmark, loads: Loads = json.loads, collector: type[Facts] = Facts
) -> Stretch | None:
    """The next few megabytes of whole lines, or None if the file cannot be read."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb", buffering=0) as file:
            return _read(path, file, bookmark, loads, collector)
    except OSError:
        return None


def read_stretches(
    files: Iterable[tuple[str, Bookmark]], loads: Loads = json.loads, collector: type[Facts] = Facts
) -> list[Stretch]:
    return [stretch for file in files if (stretch := read_stretch(*file, loads, collector))]


def _read(
    path: str, file: FileIO, bookmark: Bookmark, loads: Loads, collector: type[Facts]
) -> Stretch:
    found = os.fstat(file.fileno())
    inode = str(found.st_ino)
    if bookmark.inode != inode or bookmark.fingerprint != _fingerprint(file, bookmark.offset):
        bookmark = Bookmark()  # Truncated or replaced. Ids make reading it again harmless.
    session, agent = _owner(path)
    facts = collector(session, agent, json.loads(bookmark.cursor), found.st_mtime_ns // 10**6)
    offset, oversize, at_end = file.seek(bookmark.offset), 0, False
    buffered = BufferedReader(file, 2**18)

    def whole_lines() -> Iterator[bytes]:
        nonlocal offset, oversize, at_end
        readline, enough = buffered.readline, offset + STRETCH_BYTES
        while offset < enough:
            line = readline(MAX_LINE_BYTES)
            if line and line[-1] == _NEWLINE:
                offset += len(line)
                yield line
                continue
            if len(line) == MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = readline(2**20)
                if line:
                    offset, oversize = buffered.tell(), oversize + 1
                    continue
            elif is_whole(line):
                yield line  # A copy can lose the last newline. The bookmark still waits for one.
            at_end = True
            return

    facts.add_lines(whole_lines(), loads)
    if agent and not bookmark.offset:
        _add_agent_type(path, facts)
    reached = Bookmark(
        version(found) if at_end else "",
        inode,
        offset,
        _fingerprint(file, offset),
        json.dumps(facts.cursor),
    )
    return Stretch(path, reached, facts, offset - bookmark.offset, oversize)


def _fingerprint(file: FileIO, offset: int) -> int:
    """From the bare file, since a buffer would be filled afresh at each end."""
    length = min(offset, _FINGERPRINT_BYTES)
    file.seek(0)
    head = file.read(length)
    file.seek(offset - length)
    return zlib.crc32(head + file.read(length))


def _owner(path: str) -> tuple[str, str]:
    """The session and agent that a file's place implies, for lines that name neither."""
    *folders, name = storable(path).split(os.sep)
    stem = name.partition(".")[0]
    agent = stem.removeprefix("agent-") if stem.startswith("agent-") else ""
    for depth in range(len(folders) - 1, max(len(folders) - 4, 0), -1):
        if folders[depth] == "subagents":
            return folders[depth - 1], agent or folders[-1]
    return stem, agent


def _add_agent_type(path: str, facts: Facts) -> None:
    try:
        data = read_small(path.removesuffix(".jsonl") + ".meta.json")
        meta = data and json.loads(data)
    except (UserError, ValueError, RecursionError):
        return
    if isinstance(meta, dict) and isinstance(meta.get("agentType"), str):
        facts.agent_types[facts.session, facts.agent] = storable(meta["agentType"][:200])
