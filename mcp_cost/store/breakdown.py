"""The ledger summed by time, session, model, project or agent."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from mcp_cost.clock import FOREVER_MS
from mcp_cost.store.db import Db
from mcp_cost.store.sums import SLOT_MS

MAIN_LOOP, SIDE_CALLS, UNITEMISED = "main", "(side calls)", "(unitemised)"


class Scope(NamedTuple):
    """Which charges to look at. None stands for all."""

    since_ms: int = 0
    until_ms: int = FOREVER_MS  # Exclusive.
    projects: tuple[str, ...] | None = None
    session: str | None = None


class Cell(NamedTuple):
    """One model's part of one group."""

    group: Any
    model: str
    first_ms: int
    last_ms: int
    requests: int
    input: int
    output: int
    cache_read: int
    cache_write_5m: int
    cache_write_1h: int
    cost: int
    unitemised: int


class LargeWrite(NamedTuple):
    """A request that wrote much of its prompt to the cache, and what its loop had there."""

    group: Any
    model: str
    at_ms: int
    cached_before: int
    usage: tuple[Any, ...]


_GROUPS = {
    "slot": f"at_ms / {SLOT_MS}",
    "session": "session",
    "project": "project",
    "model": f"CASE kind WHEN 'unitemised' THEN '{UNITEMISED}' ELSE model END",
    "agent": f"""CASE WHEN kind = 'unitemised' THEN '{UNITEMISED}'
        WHEN agent = '' THEN '{MAIN_LOOP}' WHEN agent = 'model-calls' THEN '{SIDE_CALLS}'
        ELSE coalesce((SELECT nullif(type, '') FROM agents
            WHERE agents.session = charges.session AND id = agent), 'subagent') END""",
    "step": """json_array(coalesce((SELECT max(prompts.at_ms) FROM prompts
        WHERE prompts.session = charges.session AND prompts.at_ms <= charges.at_ms), 0), agent)""",
}


def cells(db: Db, group: str, scope: Scope) -> list[Cell]:
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT {_GROUPS[group]}, model, min(at_ms), max(at_ms),
            sum(kind = 'request' AND part = 0), sum(input), sum(output), sum(cache_read),
            sum(cache_write_5m), sum(cache_write_1h), sum(cost), sum(cost * (kind = 'unitemised'))
        FROM charges WHERE {where} GROUP BY 1, 2""",
        values,
    )
    return [Cell(*row) for row in rows]


def large_writes(db: Db, group: str, scope: Scope) -> list[LargeWrite]:
    """Only these can be rewrites worth the name, and there are few, so each can look back."""
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT {_GROUPS[group]}, model, at_ms, coalesce((
                SELECT cache_read + cache_write_5m + cache_write_1h FROM charges AS earlier
                WHERE earlier.session = charges.session AND earlier.at_ms < charges.at_ms
                AND earlier.agent = charges.agent AND earlier.kind = 'request' AND earlier.part = 0
                ORDER BY earlier.at_ms DESC LIMIT 1), 0),
            input, output, cache_read, cache_write_5m, cache_write_1h, searches, fast, us
        FROM charges WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read
        AND part = 0 AND agent != 'model-calls' AND {where}""",
        values,
    )
    return [LargeWrite(row[0], row[1], row[2], row[3], row[4:]) for row in rows]


def busy_slots(db: Db) -> list[int]:
    """The quarter hours that hold a charge."""
    return [slot for (slot,) in db.execute(f"SELECT DISTINCT {_GROUPS['slot']} FROM charges")]


def projects(db: Db) -> dict[str, str]:
    """Each session's project."""
    return dict(db.execute("SELECT id, project FROM sessions").fetchall())


def agent_types(db: Db, session: str) -> dict[str, str]:
    rows = db.execute("SELECT id, type FROM agents WHERE session = ?", (session,))
    return dict(rows.fetchall())


def is_empty(db: Db) -> bool:
    return db.execute("SELECT 1 FROM charges LIMIT 1").fetchone() is None


def _where(scope: Scope) -> tuple[str, list[object]]:
    terms = ["charges.at_ms >= ? AND charges.at_ms < ?"]
    values: list[object] = [scope.since_ms, scope.until_ms]
    if scope.projects is not None:
        terms.append("project IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(scope.projects))
    if scope.session is not None:
        terms.append("session = ?")
        values.append(scope.session)
    return " AND ".join(terms), values
