"""The ledger summed by group."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp_cost.core import payers
from mcp_cost.core.usage import Usage
from mcp_cost.ledger import folders, sessions
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.providers.prices import Prices
from mcp_cost.spend.scope import Scope

SIDE_CALL_AGENT = "model-calls"
UNITEMISED, UNKNOWN_TYPE = "(unitemised)", "subagent"


class Cell(NamedTuple):
    """What one app and payer spent on one model, in one group. Unitemised spend has no model."""

    group: tuple[Any, ...]
    model: str = ""
    app: str = ""
    payer: str = payers.UNKNOWN
    first_ms: int = 0
    last_ms: int = 0
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    cost: int = 0


class Miss(NamedTuple):
    """A request that did not find in the cache all that its loop had put there."""

    group: tuple[Any, ...]
    model: str
    at_ms: int
    cached_before: int
    usage: Usage

    def cost(self, prices: Prices) -> int:
        """What it cost to write those tokens again, rather than read them."""
        usage = self.usage
        again = min(usage.cache_write, self.cached_before - usage.cache_read)
        # A prompt that shrank was compacted or rewound, so what it wrote is new.
        if not again or usage.prompt < self.cached_before:
            return 0
        hourly = again * usage.cache_write_1h // usage.cache_write
        warm = usage._replace(
            cache_read=usage.cache_read + again,
            cache_write_5m=usage.cache_write_5m - (again - hourly),
            cache_write_1h=usage.cache_write_1h - hourly,
        )
        paid, if_warm = (prices.price(self.model, u, self.at_ms).cost for u in (usage, warm))
        return max(0, paid - if_warm)


_IN_SUMS = {
    "app": "app",
    "payer": "payer",
    "slot": f"at_ms / {SLOT_MS}",
    "folder": "project",  # The ledger's name for the folder that a session started in.
    "model": f"coalesce(nullif(model, ''), '{UNITEMISED}')",
}
_GROUPS = {
    **_IN_SUMS,
    "branch": sessions.BRANCH_OF_CHARGE,
    "pr": sessions.PULL_REQUEST_OF_CHARGE,
    "session": "session",
    "loop": "agent",
    "role": f"""CASE WHEN model = '' OR kind = 'refresh' OR agent = '{SIDE_CALL_AGENT}' THEN 'other'
        WHEN agent = '' THEN 'main' ELSE 'subagents' END""",
    "agent": f"""CASE WHEN model = '' THEN '{UNITEMISED}' WHEN agent = '' THEN 'main'
        WHEN kind = 'refresh' THEN '(cache refreshes)'
        WHEN agent = '{SIDE_CALL_AGENT}' THEN '(side calls)'
        ELSE coalesce((SELECT nullif(type, '') FROM agents
            WHERE agents.session = charges.session AND id = agent), '{UNKNOWN_TYPE}') END""",
}
_SUMS = f"""(SELECT slot * {SLOT_MS} AS at_ms, cache_write - cache_write_1h AS cache_write_5m, *
    FROM slot_sums WHERE requests OR cost)"""
_IS_REQUEST = "kind = 'request' AND part = 0"
_WHOSE = "model, app, payer"


def cells(db: Db, groups: Sequence[str], scope: Scope) -> list[Cell]:
    """From the running sums where they tell enough, and then timed only to the quarter hour."""
    summed = scope.session is None and all(group in _IN_SUMS for group in groups)
    where, values = _where(scope)
    n = len(groups)
    rows = db.execute(
        f"""SELECT {_columns(groups)} {_WHOSE}, min(at_ms), max(at_ms),
            sum({"requests" if summed else _IS_REQUEST}), sum(input), sum(output),
            sum(cache_read), sum(cache_write_5m), sum(cache_write_1h), sum(cost)
        FROM {_SUMS if summed else "charges"} WHERE {where}
        GROUP BY {", ".join(map(str, range(1, n + 4)))}""",
        values,
    )
    return [Cell(row[:n], *row[n:]) for row in rows]


def moments(db: Db, scope: Scope) -> list[Cell]:
    """Each charge on its own, oldest first, with its agent for a group."""
    where, values = _where(scope)
    rows = db.execute(
        f"""SELECT agent, {_WHOSE}, at_ms, at_ms, {_IS_REQUEST}, input, output, cache_read,
            cache_write_5m, cache_write_1h, cost FROM charges WHERE {where} ORDER BY at_ms""",
        values,
    )
    return [Cell(row[:1], *row[1:]) for row in rows]


def misses(db: Db, groups: Sequence[str], scope: Scope) -> list[Miss]:
    """Only requests that wrote over a fifth of their cached prompt are looked at: they are few."""
    where, values = _where(scope)
    n = len(groups)
    rows = db.execute(
        f"""SELECT {_columns(groups)} model, at_ms, coalesce((
                SELECT cache_read + cache_write_5m + cache_write_1h FROM charges AS earlier
                WHERE earlier.session = charges.session AND earlier.at_ms < charges.at_ms
                AND earlier.agent = charges.agent AND {_IS_REQUEST}
                ORDER BY earlier.at_ms DESC LIMIT 1), 0),
            input, output, cache_read, cache_write_5m, cache_write_1h, searches, fast, us
        FROM charges WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read
        AND part = 0 AND agent != '{SIDE_CALL_AGENT}' AND {where} AND at_ms > (
            SELECT first_ms FROM agent_sums AS loops
            WHERE loops.session = charges.session AND loops.agent = charges.agent)""",
        values,
    )
    found = (Miss(row[:n], row[n], row[n + 1], row[n + 2], Usage(*row[n + 3 :])) for row in rows)
    return [miss for miss in found if miss.cached_before > miss.usage.cache_read]


def estimated(db: Db, scope: Scope) -> int:
    where, values = _where(scope)
    query = f"SELECT total(cost) FROM charges WHERE key IN (SELECT key FROM estimates) AND {where}"
    return round(float(db.execute(query, values).fetchone()[0]))


def session_spans(db: Db, scope: Scope) -> list[tuple[str, int, int, int, int]]:
    """Each session, with the cost, count and first and last time of its charges in scope."""
    where, values = _where(scope)
    query = f"""SELECT session, sum(cost), count(*), min(at_ms), max(at_ms)
        FROM charges WHERE {where} GROUP BY session"""
    return db.execute(query, values).fetchall()


def busy_slots(db: Db) -> list[int]:
    """The quarter hours that hold a charge."""
    return [slot for (slot,) in db.execute(f"SELECT DISTINCT slot FROM {_SUMS}")]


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


def nested_costs(db: Db, session: str) -> dict[str, int]:
    rows = db.execute(
        """SELECT id, sum(cost) FROM sessions JOIN agent_sums ON session = id
        WHERE root = ?1 AND id != ?1 GROUP BY 1 ORDER BY 2 DESC""",
        (session,),
    )
    return dict(rows.fetchall())


def is_empty(db: Db) -> bool:
    return db.execute("SELECT 1 FROM charges LIMIT 1").fetchone() is None


def _columns(groups: Sequence[str]) -> str:
    return "".join(f"{_GROUPS[group]}, " for group in groups)


def _where(scope: Scope) -> tuple[str, list[object]]:
    terms = ["at_ms >= ? AND at_ms < ?"]
    values: list[object] = [scope.since_ms, scope.until_ms]
    if scope.folders is not None:
        terms.append("project IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(list(scope.folders)))
    if scope.apps:
        terms.append("app IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(scope.apps))
    if scope.session is not None:
        terms.append("session = ?")
        values.append(scope.session)
    return " AND ".join(terms), values
