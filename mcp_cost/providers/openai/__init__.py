"""OpenAI's model names, and what the published price data leaves out about them."""

from __future__ import annotations

import re
from typing import Any

NAME, PREFIX = "openai", ""
FAST_MULTIPLE, ULTRAFAST = 2, "ultrafast"

# After a gateway's or a cloud's prefix. gpt-oss is priced by whoever runs it.
_MODEL = r"(?:^|[/.:])((?:gpt-(?!oss)|chatgpt-|codex-|o\d(?![^-]))[^/]*)$"
_PRICED_APART = "gpt-4o-2024-05-13"
_DEAREST = {
    ULTRAFAST: "gpt-6.2-astra-ultrafast",
    "-pro": "gpt-5.5-pro",
    "cyber": "gpt-6-cyber",
    "": "gpt-6-astra",
}
_LONGEST = (
    (r"gpt-5-pro", 272_000),
    (r"gpt-4\.1", 32_768),
    (r"(chat)?gpt-4(o|\.5)", 16_384),
    (r"gpt-[34]", 8_192),
    (r"o\d|codex-mini", 100_000),
    (r"", 128_000),
)


def name_of(model: str) -> str:
    """`gpt-5.4` for `azure/gpt-5-4-2026-03-05`, and for any other spelling of it."""
    found = re.search(_MODEL, model.partition("[")[0])
    if not found or found[1] == _PRICED_APART:
        return found[1] if found else ""
    name = re.sub(r"(-latest|-\d{4}-?\d\d-?\d\d)?(-v?\d:\d)?$", "", found[1], count=1)
    return re.sub(r"^gpt-(\d)-(\d)(?![^-])", r"gpt-\1.\2", name)


def at_tier(model: str, tier: object) -> str:
    """One tier costs more than `Usage.fast` can say, so it is listed as a model of its own."""
    return f"{name_of(model.lower()) or model}-{ULTRAFAST}" if tier == ULTRAFAST else model


def dearest(name: str) -> str:
    return next(listed for word, listed in _DEAREST.items() if word in name)


def facts(name: str, span: dict[str, Any]) -> dict[str, Any]:
    charges_for_writes = span["rates"][3] > span["rates"][0]
    return {
        "fast": span.get("fast", FAST_MULTIPLE),
        "window": span.get("window", 400_000),
        "longest": next(tokens for names, tokens in _LONGEST if re.match(names, name)),
        "cache_minutes": 30 if charges_for_writes else 5,
    }
