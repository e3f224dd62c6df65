"""What sessions carry in their context, and how often it is used."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.ledger.db import Db

KEPT_MS = 90 * DAY_MS


class Item(NamedTuple):
    """One row of `context_items`; the schema explains the columns."""

    kind: str
    owner: str
    name: str
    tokens: int
    project: str = ""
    last_ms: int = 0


def record(db: Db, project: str, items: Iterable[Item], now_ms: int) -> None:
    db.execute("INSERT OR REPLACE INTO context_readings VALUES (?, ?)", (project, now_ms))
    db.executemany(
        "INSERT OR REPLACE INTO context_items VALUES (?, ?, ?, ?, ?, ?)",
        [(project, *item[:4], now_ms) for item in items],
    )
    db.execute("DELETE FROM context_readings WHERE at_ms < ?", (now_ms - KEPT_MS,))
    db.execute("DELETE FROM context_items WHERE last_ms < ?", (now_ms - KEPT_MS,))


def last_reading(db: Db, project: str) -> tuple[str, int] | None:
    """Project and time of this project's reading, else of the latest anywhere."""
    row = db.execute(
        "SELECT project, at_ms FROM context_readings ORDER BY project = ? DESC, at_ms DESC LIMIT 1",
        (project,),
    ).fetchone()
    return (row[0], row[1]) if row else None


def everything(db: Db) -> list[Item]:
    rows = db.execute("SELECT kind, owner, name, tokens, project, last_ms FROM context_items")
    return [Item(*row) for row in rows]


def uses_since(db: Db, since_ms: int) -> dict[str, int]:
    """By the name of the tool, skill, command or agent."""
    rows = db.execute("SELECT name, count(*) FROM uses WHERE at_ms >= ? GROUP BY 1", (since_ms,))
    return dict(rows.fetchall())
