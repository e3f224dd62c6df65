"""The decision log: what the guard did, and who caused it."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.text import printable

MOST_KEPT = 5000


class LogEntry(NamedTuple):
    at_ms: int
    session: str
    kind: str  # stop, denial, notice, grant, change or error
    actor: str  # user, model, guard or unknown
    key: str
    text: str


def record(db: Db, entry: LogEntry) -> None:
    with Transaction(db):
        added = db.execute(
            "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            entry._replace(key=printable(entry.key), text=printable(entry.text, 600)),
        )
        db.execute("DELETE FROM decisions WHERE id <= ?", ((added.lastrowid or 0) - MOST_KEPT,))


def recent(
    db: Db, most: int, session: str | None = None, kind: str | None = None
) -> list[LogEntry]:
    """The last entries, oldest first."""
    rows = db.execute(
        """SELECT at_ms, session, kind, actor, key, text FROM decisions
        WHERE (?1 IS NULL OR session = ?1) AND (?2 IS NULL OR kind = ?2)
        ORDER BY id DESC LIMIT ?3""",
        (session, kind, most),
    )
    return [LogEntry(*row) for row in rows][::-1]
