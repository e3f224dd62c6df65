"""The `max_tokens` that Claude Code asks for by itself, as seen in version 2.1.358.

A cap replaces it, upward too, and leaves a thinking budget as it was.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from mcp_cost.core.events import COMPACTION, SideCall, Size, Spend
from mcp_cost.core.usage import count
from mcp_cost.providers.prices import canonical

_MOST, _FALLBACK = 128_000, 32_000
_OWN = {
    **dict.fromkeys(("opus-5-5", "opus-5-6", "sonnet-5-5", "sonnet-5-6", "haiku-5-5"), _MOST),
    **dict.fromkeys(("fable-5-2", "mythos-5-2"), _MOST),
    **dict.fromkeys(("opus-4-6", "opus-4-7", "opus-4-8", "opus-5", "sonnet-5"), 64_000),
    **dict.fromkeys(("fable-5", "fable-5-1", "mythos-5", "mythos-5-1"), 64_000),
    "sonnet-4-6": _FALLBACK,
}
# These think within a budget that is one token short of their maximum.
_BUDGETED = re.compile(r"(opus|sonnet|haiku)-(3(-\d)?|4(-[15])?)")
_ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}


def resolve(model: str, env: Mapping[str, str]) -> str:
    if model not in _ALIASES:
        return model
    return env.get(f"ANTHROPIC_DEFAULT_{model.upper()}_MODEL") or _ALIASES[model]


def size_for(model: str, env: Mapping[str, str], asked: int = 0) -> Size:
    """`asked` is the maximum that another plugin gave its own call."""
    name = canonical(model)
    old = bool(_BUDGETED.fullmatch(name))
    fixed = old or (
        name.endswith("-4-6") and bool(env.get("CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING"))
    )
    # A newer Claude Code may allow a model that we do not know more than its fallback.
    longest, top = _OWN.get(name, _FALLBACK if old else _MOST), _OWN.get(name, _FALLBACK)
    chosen = env.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "").strip()
    if chosen.isdecimal() and int(chosen[:9]):
        longest = min(int(chosen[:9]), _MOST)
        top = min(longest, top)
    if own := _users_own(env) or asked:
        longest = top = own
    return Size(longest, top, fixed and not asked)


def retries_of(event: Spend, asked: int) -> int:
    """A fork of the conversation goes on from a cut answer, three times, and no hook sees that.

    A compaction may then start over once. A call with a maximum of its own is sent only once.
    """
    if not isinstance(event, SideCall) or not event.continues or asked:
        return 0
    return 4 if event.kind == COMPACTION else 3


def _users_own(env: Mapping[str, str]) -> int:
    try:
        return count(json.loads(env.get("CLAUDE_CODE_EXTRA_BODY", ""))["max_tokens"])
    except (ValueError, LookupError, TypeError):
        return 0
