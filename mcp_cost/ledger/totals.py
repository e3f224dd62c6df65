"""An app's own running totals, as reported to us."""

from __future__ import annotations

from mcp_cost.ledger.db import Db


def add_total(db: Db, session: str, total: int, at_ms: int, *, live: bool = False) -> bool:
    """Record a whole-session total. Of the status line's many, only the highest is kept."""
    if live:
        db.execute(
            "DELETE FROM cli_totals WHERE session = ? AND live AND total < ?", (session, total)
        )
    added = db.execute(
        """INSERT INTO cli_totals VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (session, total) DO UPDATE SET at_ms = ?3, live = 0
        WHERE NOT ?4 AND (live OR ?3 < at_ms)""",
        (session, total, at_ms, live),
    )
    return added.rowcount > 0


def any_totals(db: Db) -> bool:
    return bool(db.execute("SELECT 1 FROM cli_totals LIMIT 1").fetchone())


def totals(db: Db, session: str) -> list[tuple[int, int, bool]]:
    """Time, total and whether it came from the status line, oldest first."""
    return db.execute(
        "SELECT at_ms, total, live FROM cli_totals WHERE session = ? ORDER BY 1, 2", (session,)
    ).fetchall()


def set_run(db: Db, session: str, since_ms: int, growth: int, at_ms: int) -> None:
    db.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", (session, since_ms, growth, at_ms)
    )


def runs(db: Db, session: str) -> list[tuple[int, int, int]]:
    """Start, growth and time of the last report, oldest first."""
    return db.execute(
        "SELECT since_ms, growth, at_ms FROM runs WHERE session = ? ORDER BY 1", (session,)
    ).fetchall()


def itemised(db: Db, session: str, since_ms: int, until_ms: int, reported_ms: int = 0) -> int:
    """What a total holds for the requests we have rows for. It may hold a killed one, if that was
    made before the total was reported."""
    row = db.execute(
        """SELECT sum(CASE WHEN kind = 'estimate' AND at_ms < ?4 THEN cost ELSE list_cost END)
        FROM charges WHERE session = ?1 AND at_ms >= ?2 AND at_ms < ?3""",
        (session, since_ms, until_ms, reported_ms),
    ).fetchone()
    return int(row[0] or 0)


def first_request_ms(db: Db, session: str) -> int | None:
    row = db.execute(
        "SELECT at_ms FROM charges WHERE session = ? AND kind = 'request' ORDER BY at_ms LIMIT 1",
        (session,),
    ).fetchone()
    return int(row[0]) if row else None
