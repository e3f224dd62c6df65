"""The ledger summed by time, session, model, project, folder, branch or agent."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from mcp_cost.clock import FOREVER_MS
from mcp_cost.ledger import branches, folders
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.sums import SLOT_MS

SIDE_CALL_AGENT = "model-calls"
BRANCH_MARK = "\x1f"  # Between a branch and its project. Git allows it in no name.
UNITEMISED, UNKNOWN_TYPE = "(unitemised)", "subagent"


class Scope(NamedTuple):
    """Which charges to look at. None stands for all. The times fall on quarter hours."""

    since_ms: int = 0
    until_ms: int = FOREVER_MS  # Exclusive.
    folders: frozenset[str] | None = None  # Where the sessions started.
    session: str | None = None
    places: tuple[str, ...] = ()  # What was asked for, of which those folders are the parts.

    def covers(self, at_ms: int, folder: str) -> bool:
        in_place = self.folders is None or folder in self.folders
        return in_place and self.since_ms <= at_ms < self.until_ms


class Cell(NamedTuple):
    """One model's part of one group. Unitemised spend has no model."""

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


class Rewrite(NamedTuple):
    """A request that did not find in the cache all that its loop had put there."""

    group: Any
    model: str
    at_ms: int
    cached_before: int
    usage: tuple[Any, ...]


_GROUPS = {
    "slot": f"at_ms / {SLOT_MS}",
    "folder": "project",  # The ledger's name for the folder that a session started in.
    "branch": f"{branches.OF_CHARGE} || '{BRANCH_MARK}' || project",
    "model": f"coalesce(nullif(model, ''), '{UNITEMISED}')",
    "session": "session",
    "loop": "agent",
    "agent": f"""CASE WHEN model = '' THEN '{UNITEMISED}' WHEN agent = '' THEN 'main'
        WHEN kind = 'refresh' THEN '(cache refreshes)'
        WHEN agent = '{SIDE_CALL_AGENT}' THEN '(side calls)'
        ELSE coalesce((SELECT nullif(type, '') FROM agents
            WHERE agents.session = charges.session AND id = agent), '{UNKNOWN_TYPE}') END""",
}
_SUMMED = f"""(SELECT slot * {SLOT_MS} AS at_ms, cache_write - cache_write_1h AS cache_write_5m, *
    FROM slot_sums WHERE requests OR cost)"""
_IS_REQUEST = "kind = 'request' AND part = 0"


def cells(db: Db, group: str, scope: Scope) -> list[Cell]:
    """From the running sums where they tell enough, and then timed only to the quarter hour."""
    summed = group in ("slot", "folder", "model") and scope.session is None
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT {_GROUPS[group]}, model, min(at_ms), max(at_ms),
            sum({"requests" if summed else _IS_REQUEST}), sum(input), sum(output),
            sum(cache_read), sum(cache_write_5m), sum(cache_write_1h), sum(cost)
        FROM {_SUMMED if summed else "charges"} WHERE {where} GROUP BY 2, 1""",
        values,
    )
    return [Cell(*row) for row in rows]


def moments(db: Db, scope: Scope) -> list[Cell]:
    """Each charge on its own, oldest first, with its agent for a group."""
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT agent, model, at_ms, at_ms, {_IS_REQUEST}, input, output, cache_read,
            cache_write_5m, cache_write_1h, cost FROM charges WHERE {where} ORDER BY at_ms""",
        values,
    )
    return [Cell(*row) for row in rows]


def rewrites(db: Db, group: str, scope: Scope) -> list[Rewrite]:
    """Only requests that wrote over a fifth of their cached prompt are looked at: they are few."""
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT {_GROUPS[group]}, model, at_ms, (
                SELECT cache_read + cache_write_5m + cache_write_1h FROM charges AS earlier
                WHERE earlier.session = charges.session AND earlier.at_ms < charges.at_ms
                AND earlier.agent = charges.agent AND {_IS_REQUEST}
                ORDER BY earlier.at_ms DESC LIMIT 1),
            input, output, cache_read, cache_write_5m, cache_write_1h, searches, fast, us
        FROM charges WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read
        AND part = 0 AND agent != '{SIDE_CALL_AGENT}' AND {where} AND at_ms > (
            SELECT first_ms FROM agent_sums AS loops
            WHERE loops.session = charges.session AND loops.agent = charges.agent)""",
        values,
    )
    return [Rewrite._make((*row[:4], row[4:])) for row in rows if (row[3] or 0) > row[6]]


def session_spans(db: Db, scope: Scope) -> list[tuple[str, int, int, int, int]]:
    """Each session, with the cost, count and first and last time of its charges in scope."""
    where, values = _where(scope)
    query = f"""SELECT session, sum(cost), count(*), min(at_ms), max(at_ms)
        FROM charges WHERE {where} GROUP BY session"""
    return db.execute(query, values).fetchall()


def busy_slots(db: Db) -> list[int]:
    """The quarter hours that hold a charge."""
    return [slot for (slot,) in db.execute(f"SELECT DISTINCT slot FROM {_SUMMED}")]


def start_folders(db: Db) -> dict[str, str]:
    """The folder that each session started in."""
    return dict(db.execute("SELECT id, project FROM sessions").fetchall())


def projects(db: Db) -> dict[str, str]:
    """Each session's project."""
    known = folders.projects(db)
    return {session: known.get(path, path) for session, path in start_folders(db).items()}


def prompts(db: Db, session: str) -> list[int]:
    rows = db.execute("SELECT at_ms FROM prompts WHERE session = ? ORDER BY 1", (session,))
    return [at_ms for (at_ms,) in rows]


def agent_types(db: Db, session: str) -> dict[str, str]:
    return dict(db.execute("SELECT id, type FROM agents WHERE session = ?", (session,)).fetchall())


def nested_costs(db: Db, session: str) -> dict[str, int]:
    rows = db.execute(
        """SELECT id, sum(cost) FROM sessions JOIN agent_sums ON session = id
        WHERE root = ?1 AND id != ?1 GROUP BY 1 ORDER BY 2 DESC""",
        (session,),
    )
    return dict(rows.fetchall())


def is_empty(db: Db) -> bool:
    return db.execute("SELECT 1 FROM charges LIMIT 1").fetchone() is None


def _where(scope: Scope) -> tuple[str, list[object]]:
    terms = ["at_ms >= ? AND at_ms < ?"]
    values: list[object] = [scope.since_ms, scope.until_ms]
    if scope.folders is not None:
        terms.append("project IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(list(scope.folders)))
    if scope.session is not None:
        terms.append("session = ?")
        values.append(scope.session)
    return " AND ".join(terms), values
