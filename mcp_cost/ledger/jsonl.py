"""For histories that are files of JSON lines: find them, and read each on from its bookmark."""

from __future__ import annotations

import json
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedReader, BytesIO, FileIO
from itertools import chain
from typing import Any

from mcp_cost.ledger.history import Bookmark, Facts, Stretch, stamp_of

MAX_LINE_BYTES = 64 * 2**20
STRETCH_BYTES = 4 * 2**20  # One transaction's worth: short enough never to hold up a guard.
_FINGERPRINT_BYTES = 512
_BLOCK_BYTES = 2**18

# Given the lines, which it must read to their end; a dict in which to leave, as JSON, what the next
# stretch needs to know, and which is empty at a file's start; and when the file last changed.
Collect = Callable[[Iterable[bytes], dict[str, Any], int], Facts]


def find(folders: Iterable[str], endings: tuple[str, ...], unfollowed: str = "") -> Iterator[str]:
    """Every such file under the folders. Links are followed, and no folder is listed twice."""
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
            elif entry.name.endswith(endings):
                yield entry.path
            elif entry.is_symlink() and entry.name != unfollowed:
                target = os.path.realpath(entry.path)
                if not real.startswith(os.path.join(target, "")):  # It does not lead back up.
                    waiting.append((entry.path, target))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def lines(path: str) -> Iterator[bytes]:
    """For a look at a file, with no bookmark. One that cannot be read has none."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")


def read(path: str, bookmark: Bookmark, collect: Collect) -> Stretch | None:
    """The next few megabytes of whole lines, or None if the file cannot be read."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb", buffering=0) as file:
            return _read(path, file, bookmark, collect)
    except OSError:
        return None


def _read(path: str, file: FileIO, bookmark: Bookmark, collect: Collect) -> Stretch:
    found = os.fstat(file.fileno())
    stamp = stamp_of(found)
    inode, began, fingerprint, cursor = json.loads(bookmark.place or "[0, 0, 0, {}]")
    if inode != found.st_ino or fingerprint != _fingerprint(file, began):
        began, cursor = 0, {}  # Truncated or replaced. Ids make reading it again harmless.
    offset, oversize, at_end = file.seek(began), 0, False
    buffered = BufferedReader(file)

    def whole_lines() -> Iterator[list[bytes]]:
        """Many at a time, so that they are cut and counted in C."""
        nonlocal offset, oversize, at_end
        while not at_end and offset < began + STRETCH_BYTES:
            block = buffered.read(min(_BLOCK_BYTES, STRETCH_BYTES))
            found = BytesIO(block).readlines()
            last = found.pop() if found else b""
            offset += len(block) - len(last)
            if not last.endswith(b"\n"):
                last += buffered.readline(MAX_LINE_BYTES - len(last))
            if last.endswith(b"\n"):
                offset += len(last)
                found.append(last)
            elif len(last) == MAX_LINE_BYTES:
                while last and not last.endswith(b"\n"):
                    last = buffered.readline(2**20)
                if last:
                    offset, oversize = buffered.tell(), oversize + 1
                at_end = not last
            else:
                at_end = True
                if last and _is_whole(last):
                    found.append(last)  # A copy can lose the last newline. The bookmark waits.
            yield found

    facts = collect(chain.from_iterable(whole_lines()), cursor, stamp.changed_ms)
    if oversize:
        facts.problems.append(
            f"Skipped {oversize} line(s) over {MAX_LINE_BYTES >> 20} MiB in {path}, and any usage."
        )
    place = json.dumps([found.st_ino, offset, _fingerprint(file, offset), cursor])
    reached = Bookmark(stamp.version if at_end else "", offset, place)
    return Stretch(path, reached, facts, offset - began)


def with_cursor(bookmark: Bookmark, cursor: dict[str, Any]) -> Bookmark:
    """The same place, for a second collector that was given the same lines."""
    return bookmark._replace(place=json.dumps([*json.loads(bookmark.place)[:3], cursor]))


def _is_whole(line: bytes) -> bool:
    """Whether a line that has no newline holds a whole record, and is not still being written."""
    text = line.decode("utf-8", "replace")
    try:
        json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return False
    return True


def _fingerprint(file: FileIO, offset: int) -> int:
    """From the bare file, since a buffer would be filled afresh at each end."""
    length = min(offset, _FINGERPRINT_BYTES)
    file.seek(0)
    head = file.read(length)
    file.seek(offset - length)
    return zlib.crc32(head + file.read(length))
