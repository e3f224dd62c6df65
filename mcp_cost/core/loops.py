"""Notice a model that gets the same answer again and again with nothing new in between."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable

from mcp_cost.core.events import ToolCall

REMEMBERED = 16  # Also the longest cycle of different calls that is noticed.
_REJECTED = "<tool_use_error>"
_WAITING_COMMAND = re.compile(
    r"\bsleep\s+(?!0+(\s|;|$))[\d.$]|(^|[\s;&|(-])(wait|watch)\b|\bgh (run (view|list)|pr checks)"
)


def is_waiting(command: str) -> bool:
    """Whether a shell command sleeps, or asks whether something slow has finished."""
    return bool(_WAITING_COMMAND.search(command))


def fingerprint(text: str) -> str:
    """64 bits of checksum: enough to tell calls apart, and too few to hold any of their text."""
    data = text.encode("utf-8", "replace")
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def call_fingerprint(call: ToolCall) -> str:
    name, result = call.tool, call.result
    given: object = {key: value for key, value in call.input.items() if key != "description"}
    if isinstance(result, str) and result.startswith(("Exit code ", _REJECTED)):
        result = re.sub(r"\d{1,9}(\.\d{1,9})? ?m?s\b", "", result[:50_000])  # Timings differ.
        if result.startswith(_REJECTED):  # It never ran, so rewording it was no progress.
            given = None
    return fingerprint(json.dumps([name, given, result], sort_keys=True))


def repeats(seen: dict[str, int], fingerprints: Iterable[str]) -> int:
    """Count one round of calls in `seen`; return how often it has come up since anything new."""
    current = list(dict.fromkeys(fingerprints))
    if any(one not in seen for one in current):
        seen.update(dict.fromkeys(seen, 0))
    for one in current:
        seen[one] = seen.pop(one, 0) + 1
    for old in list(seen)[: -max(REMEMBERED, len(current))]:
        del seen[old]
    return min((seen[one] for one in current), default=0)
