"""Anthropic's model names, and what the published price data leaves out about them."""

from __future__ import annotations

import re
from typing import Any

NAME, PREFIX = "anthropic", "claude-"
FAST_MULTIPLE = 2

# Used only while the published data has no entry of its own for the model.
UNPUBLISHED = {
    "opus-5-6": [4, 20, 0.2, 5, 8],
    "sonnet-5-6": [2, 10, 0.1, 2.5, 4],
    "mythos-5": [10, 50, 1, 12.5, 20],
    "mythos-5-1": [10, 50, 0.25, 12.5, 20],
}
# These carry no end date: the API reports `speed: fast` only for a request it served fast.
_FAST = {"opus-5-6": 2, "opus-4-8": 2, "opus-4-7": 6, "opus-4-6": 6}
_TIERS = {"sonnet-4": {"above": 200_000, "rates": [6, 22.5, 0.6, 7.5, 12]}}
_WINDOWS = {"opus-4-6": 200_000, "sonnet-4-6": 200_000}  # Unless asked for with `[1m]`.
_LONGEST = {"opus-4": 32_000, "opus-4-1": 32_000, "sonnet-3-7": 128_000}

# A Bedrock profile, a Vertex path, and an id that has been through `in_region`.
_REGION = r"(?:^|[/:])([a-z-]+)\.anthropic\.claude-|/locations/([^/]+)/publishers/|\[region:(.+)\]"
GLOBAL = "global"
_BARE = r"(opus|sonnet|haiku|fable|mythos)-\d|2$|v1$"  # As the table has them.


def name_of(model: str) -> str:
    """`opus-4-1` for any spelling of it: dated, Bedrock, Vertex, `[1m]`, or a gateway's."""
    if PREFIX not in model and not re.match(_BARE, model):
        return ""
    name = model.rpartition(PREFIX)[2].partition("[")[0].partition("@")[0].replace(".", "-")
    name = re.sub(r"(-latest|-\d{8})?(-v\d+(:\w+)*)?$", "", name, count=1)
    name = re.sub(r"^([\d-]+)-([a-z]+)$", r"\2-\1", name)  # Claude 3 put the version first.
    return name.removesuffix("-0")


def dearest(name: str) -> str:
    return "fable-5"


def facts(name: str, span: dict[str, Any]) -> dict[str, Any]:
    version = _version(name)
    usual = 128_000 if version >= (4, 6) else 64_000 if version >= (4,) else 8_192
    return {
        "fast": _FAST.get(name, span.get("fast", 1)),
        "us": 1.1 if version >= (4, 6) else 1,
        "window": _WINDOWS.get(name, span.get("window", 200_000)),
        "longest": _LONGEST.get(name, usual),
        "cache_minutes": 5,
        "tier": span.get("tier") or _TIERS.get(name),
    }


def region_of(model: str) -> str:
    """The cloud's endpoint, if the id shows it."""
    found = re.search(_REGION, model.lower())
    return found[1] or found[2] or found[3] if found else ""


def in_region(model: str, region: str) -> str:
    """An id for the same model that shows a region, unless it has one."""
    return f"{model}[region:{region}]" if region and not region_of(model) else model


def regional_multiple(name: str, region: str) -> float:
    """What Bedrock and Vertex charge for any endpoint but the global one."""
    if region in ("", GLOBAL) or (0,) < _version(name) < (4, 5):
        return 1
    return 1.2 if region.startswith("us-gov") else 1.1


def _version(name: str) -> tuple[int, ...]:
    return tuple(int(n) for n in re.findall(r"\d{1,9}", name))
