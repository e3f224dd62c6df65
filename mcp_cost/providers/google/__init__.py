"""Google's model names, and what the published price data leaves out about them."""

from __future__ import annotations

import re
from typing import Any

NAME, PREFIX = "google", ""
FAST_MULTIPLE = 1.8


def name_of(model: str) -> str:
    """`gemini-2.5-flash` for `models/gemini-2.5-flash-001`, and for any other spelling of it."""
    found = re.search(r"(?:^|[/.:])(gemini-[^/]*)$", model.partition("[")[0].partition("@")[0])
    if not found:
        return ""
    name = re.sub(r"(-\d\d-\d\d(\d\d)?|-\d{8}|-00\d)?(-customtools)?$", "", found[1], count=1)
    return re.sub(r"^gemini-(\d)-(\d)(?![^-])", r"gemini-\1.\2", name)


def dearest(name: str) -> str:
    return "gemini-4-argon"


def facts(name: str, span: dict[str, Any]) -> dict[str, Any]:
    window = span.get("window", 1_048_576)
    return {
        "fast": span.get("fast", FAST_MULTIPLE),
        "window": window,
        "longest": 65_536 if re.match(r"gemini-([123]|omni|pro|flash)", name) else window,
        "cache_minutes": 5,  # Its implicit cache promises no lifetime.
    }
