"""Transcript lines, shaped as Claude Code writes them."""

import itertools
import json

from mcp_cost import clock

SESSION = "aaaaaaaa-0000-4000-8000-000000000001"
# $10 per million output tokens.
MODEL = "claude-sonnet-5"
NOON_MS = clock.parse_iso("2026-08-03T12:00:00Z")
_ids = itertools.count(1)


def stamp(at_ms):
    return f"{clock.iso(at_ms)[:-1]}.{at_ms % 1000:03}Z"


def record(kind, at_ms, session=SESSION, agent=None, cwd="/demo", **fields):
    place = {"isSidechain": bool(agent), **({"agentId": agent} if agent else {})}
    when = {"timestamp": stamp(at_ms), "cwd": cwd, "sessionId": session}
    return {"parentUuid": None, **place, "type": kind, **fields, **when}


def prompt(at_ms=NOON_MS, text="go", **fields):
    return record("user", at_ms, message={"role": "user", "content": text}, **fields)


def response(usd=0.0, at_ms=NOON_MS, *, id=None, model=MODEL, usage=None, content=(), **fields):
    """A response that costs `usd` on the default model, unless `usage` says otherwise."""
    message = {
        "id": id or f"msg_{next(_ids):024}",
        "role": "assistant",
        "model": model,
        "content": list(content),
        "stop_reason": "end_turn",
        "usage": {"output_tokens": round(usd * 100_000), **(usage or {})},
    }
    return record("assistant", at_ms, message=message, **fields)


def cost_state(usd, session=SESSION):
    return {"type": "cost-state", "sessionId": session, "totalCostUSD": usd}


def encode(*records):
    return b"".join(json.dumps(r, separators=(",", ":")).encode() + b"\n" for r in records)
