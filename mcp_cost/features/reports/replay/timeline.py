"""Everything that the gate would have seen, in the order it happened."""

from __future__ import annotations

from collections.abc import Iterator

from mcp_cost.store.charges import Charge
from mcp_cost.store.db import Db


def charges(db: Db) -> Iterator[Charge]:
    """Oldest first. What Claude Code's total added follows the request it is dated by."""
    rows = db.execute("SELECT * FROM charges ORDER BY at_ms, kind != 'request', key, part")
    return map(Charge._make, rows)


def prompts(db: Db) -> list[tuple[int, str]]:
    return db.execute("SELECT at_ms, session FROM prompts ORDER BY 1, 2").fetchall()


def roots(db: Db) -> dict[str, str]:
    """For each nested run, the session whose budget it spends."""
    return dict(db.execute("SELECT id, root FROM sessions WHERE root != id").fetchall())


def count_sessions(db: Db) -> int:
    """The sessions that made a request, with each nested run as part of its parent."""
    (found,) = db.execute(
        """SELECT count(DISTINCT coalesce(root, id)) FROM sessions WHERE EXISTS (
            SELECT 1 FROM charges WHERE session = id AND kind = 'request')"""
    ).fetchone()
    return int(found)
