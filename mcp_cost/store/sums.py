"""How much was spent in a scope. Each query's time is independent of the ledger's size."""

from __future__ import annotations

from mcp_cost.store.db import Db

SLOT_MS = 900_000

# A session and the runs nested in it.
_FAMILY = "session IN (SELECT ?1 UNION ALL SELECT id FROM sessions WHERE root = ?1)"


def family(db: Db, root: str) -> tuple[int, int]:
    """Cost and output tokens."""
    cost, output = db.execute(
        f"SELECT sum(cost), sum(output) FROM agent_sums WHERE {_FAMILY}", (root,)
    ).fetchone()
    return cost or 0, output or 0


def family_since(db: Db, root: str, since_ms: int, until_ms: int) -> tuple[int, int]:
    """Cost and output tokens."""
    cost, output = db.execute(
        f"SELECT sum(cost), sum(output) FROM charges WHERE {_FAMILY} AND at_ms BETWEEN ?2 AND ?3",
        (root, since_ms, until_ms),
    ).fetchone()
    return cost or 0, output or 0


def agent(db: Db, session: str, agent_id: str) -> int:
    row = db.execute(
        "SELECT cost FROM agent_sums WHERE session = ? AND agent = ?", (session, agent_id)
    ).fetchone()
    return int(row[0]) if row else 0


def period(db: Db, start_ms: int, end_ms: int, project: str | None = None) -> int:
    """Every session's cost between two times that fall on quarter hours."""
    row = db.execute(
        """SELECT sum(cost) FROM slot_sums
        WHERE slot >= ?1 AND slot < ?2 AND (?3 IS NULL OR project = ?3)""",
        (start_ms // SLOT_MS, end_ms // SLOT_MS, project),
    ).fetchone()
    return int(row[0] or 0)
