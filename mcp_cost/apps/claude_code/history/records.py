"""Lines of bytes to the JSON records in them that can bear on spend."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Loads = Callable[[bytes], Any]
# A record's kind shows in its first bytes. A quote inside a JSON string is escaped, so no
# conversation text can match what is looked for.
_HEAD_BYTES = 600
_TAIL_BYTES = 2000  # A response's usage is this near its end.
_RESULT = tuple(
    b'"role":"user","content":[{' + first for first in (b'"tool_use_id"', b'"type":"tool_result"')
)
_MARKS = (
    b'"user"',
    b'"usage"',
    b'"cost-state"',
    b'"model_call"',
    b'"compact_boundary"',
    b'"pr-link"',
)
_MOST_RECOVERY_TRIES = 32


def worth_decoding(lines: Iterable[bytes], every: Callable[[], bool]) -> Iterator[bytes]:
    """Decoding is most of a scan's time, so other lines are passed over, unless `every()`."""
    for line in lines:
        role_at = line.find(b'"role":', 0, _HEAD_BYTES)
        if line.startswith(_RESULT, role_at):
            # Tool results are most of a history's bytes, and never a charge. But a crash can
            # tear one, and a response then follows on its line.
            if line.find(b'"usage"', -_TAIL_BYTES) < 0:
                continue
        elif role_at < 0 and not (any(line.find(mark) >= 0 for mark in _MARKS) or every()):
            continue
        yield line


def records_on(line: bytes, loads: Loads) -> Iterable[dict[str, Any]]:
    try:
        record = loads(line)
    except (ValueError, RecursionError):
        return recover(line)
    return [record] if type(record) is dict else []


def recover(line: bytes) -> Iterator[dict[str, Any]]:
    """The whole objects on a line, even one with bad bytes, NUL padding or a torn record."""
    text = line.decode("utf-8", "replace").rstrip("\0\r\n\t ")
    decode = json.JSONDecoder(strict=False).raw_decode
    restart = re.compile(r'(?<=\0)\{|\{"(?:parentUuid|isSidechain|type)"')
    start, tries = text.find("{"), 0
    while start >= 0 and tries < _MOST_RECOVERY_TRIES:
        try:
            record, end = decode(text, start)
        except (ValueError, RecursionError):
            tries += 1
            found = restart.search(text, start + 1)
            start = found.start() if found else -1
            continue
        # An object found inside a torn record is followed by the rest of that record.
        if not tries or end == len(text) or text[end] in "{\0":
            yield record
        start = text.find("{", end)
