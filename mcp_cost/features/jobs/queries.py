"""What the ledger knows of runs since a time."""

from __future__ import annotations

from mcp_cost.ledger.db import Db

# Every run makes requests in its main loop, and those are never logged late.
_MAIN = "kind = 'request' AND part = 0 AND agent = ''"


def members(db: Db, root: str) -> list[str]:
    return [session for (session,) in db.execute("SELECT id FROM sessions WHERE root = ?", (root,))]


def active_since(db: Db, since_ms: int) -> list[str]:
    """The sessions that made a request or met the guard, in the order in which they last did."""
    rows = db.execute(
        f"""SELECT session FROM (
            SELECT session, at_ms FROM charges WHERE {_MAIN} AND at_ms >= ?1
            UNION ALL SELECT session, seen_ms FROM guards JOIN sessions ON id = session
            WHERE seen_ms >= ?1
        ) GROUP BY session ORDER BY max(at_ms)""",
        (since_ms,),
    )
    return [session for (session,) in rows]


def last_to_ask(db: Db, project: str | None, after_ms: int) -> str | None:
    """The session that made the last request, in one project or in any."""
    row = db.execute(
        f"""SELECT session FROM charges WHERE {_MAIN} AND (?1 IS NULL OR project = ?1)
        AND at_ms > ?2 ORDER BY at_ms DESC LIMIT 1""",
        (project, after_ms),
    ).fetchone()
    return str(row[0]) if row else None


def main_requests(db: Db, session: str, since_ms: int) -> int:
    query = f"SELECT count(*) FROM charges WHERE session = ? AND at_ms >= ? AND {_MAIN}"
    return int(db.execute(query, (session, since_ms)).fetchone()[0])


def spent(db: Db, session: str, since_ms: int) -> int:
    query = "SELECT sum(cost) FROM charges WHERE session = ? AND at_ms >= ?"
    return int(db.execute(query, (session, since_ms)).fetchone()[0] or 0)
