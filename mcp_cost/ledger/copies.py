"""Decide which of two sessions made the requests that both their histories hold.

A fork copies its parent's lines unmarked, and the two files may be read in either order. The
decision uses their contents alone, because file times do not survive a backup or a sync.
"""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.ledger import sessions
from mcp_cost.ledger.db import Db

# Keys that sessions ?1 and ?2 both hold, whichever of the two owns them. The + keeps SQLite
# looking charges up by key; by session, it would walk the whole session for each copy.
_SHARED = """
    SELECT key FROM copies CROSS JOIN charges USING (key)
    WHERE copies.session = ?1 AND +charges.session = ?2
    UNION SELECT key FROM copies CROSS JOIN charges USING (key)
    WHERE copies.session = ?2 AND +charges.session = ?1"""


def settle_ownership(db: Db, session: str) -> set[str]:
    """Credit shared requests to their makers, and return the sessions involved."""
    rivals = {*owners(db, session), *holders(db, session)}
    for rival in sorted(rivals):
        span = _shared_span(db, session, rival)
        if span is None:
            continue
        maker, copier = session, rival
        if _claim(db, rival, session, *span) < _claim(db, session, rival, *span):
            maker, copier = rival, session
        _hand_over(db, copier, maker, sessions.project(db, maker))
    return rivals


def _claim(db: Db, session: str, rival: str, first_ms: int, last_ms: int) -> tuple[int, int, str]:
    """The lower claim wins: born before the shared requests, then the first to go its own way."""
    own_ms = _first_own(db, session, rival)
    born_ms = sessions.born_ms(db, session)
    return born_ms if born_ms > first_ms else 0, last_ms if own_ms is None else own_ms, session


def add(db: Db, rows: Iterable[tuple[str, str]], owners: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO copies VALUES (?, ?)", rows)
    _note_copied(db, owners)


def owners(db: Db, session: str) -> list[str]:
    """The sessions that this one holds copies from, the most recently copied first."""
    rows = db.execute(
        """SELECT charges.session FROM copies CROSS JOIN charges USING (key)
        WHERE copies.session = ? GROUP BY 1 ORDER BY max(at_ms) DESC, 1""",
        (session,),
    )
    return [owner for (owner,) in rows]


def holders(db: Db, session: str) -> list[str]:
    """The sessions that hold copies of this one's requests."""
    if not db.execute("SELECT 1 FROM sessions WHERE id = ? AND copied", (session,)).fetchone():
        return []  # Nearly always, and the search below grows with the session.
    rows = db.execute(
        """SELECT DISTINCT copies.session FROM charges CROSS JOIN copies USING (key)
        WHERE charges.session = ? ORDER BY 1""",
        (session,),
    )
    return [holder for (holder,) in rows]


def _shared_span(db: Db, one: str, other: str) -> tuple[int, int] | None:
    """Times of the first and last request that the two share."""
    first, last = db.execute(
        f"SELECT min(at_ms), max(at_ms) FROM charges WHERE key IN ({_SHARED})", (one, other)
    ).fetchone()
    return None if first is None else (first, last)


def _first_own(db: Db, session: str, other: str) -> int | None:
    """Time of the first request in `session` that `other` does not hold."""
    row = db.execute(
        """SELECT min(at_ms) FROM (
            SELECT key, at_ms, session FROM charges WHERE session = ?1 AND kind = 'request'
            UNION ALL SELECT key, at_ms, charges.session FROM copies CROSS JOIN charges USING (key)
            WHERE copies.session = ?1
        ) AS held WHERE held.session != ?2
        AND NOT EXISTS (SELECT 1 FROM copies WHERE session = ?2 AND key = held.key)""",
        (session, other),
    ).fetchone()
    return None if row[0] is None else int(row[0])


def _hand_over(db: Db, copier: str, maker: str, project: str) -> bool:
    """Credit the maker with the requests it holds that were credited to the copier."""
    keys = db.execute(
        """SELECT key FROM copies CROSS JOIN charges USING (key)
        WHERE copies.session = ? AND +charges.session = ? AND part = 0 AND ticket IS NULL""",
        (maker, copier),
    ).fetchall()
    db.executemany(
        "UPDATE charges SET session = ?, project = ? WHERE key = ?",
        [(maker, project, key) for (key,) in keys],
    )
    db.executemany(
        "UPDATE copies SET session = ? WHERE session = ? AND key = ?",
        [(copier, maker, key) for (key,) in keys],
    )
    _note_copied(db, [maker])
    return bool(keys)


def _note_copied(db: Db, owners: Iterable[str]) -> None:
    db.executemany(
        "INSERT INTO sessions (id, copied) VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET copied = 1",
        [(owner,) for owner in owners],
    )
