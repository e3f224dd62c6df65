"""How much was spent in a scope. Each query's time is independent of the ledger's size."""

from __future__ import annotations

from mcp_cost.ledger import folders
from mcp_cost.ledger.db import Db

SLOT_MS = 900_000

# A session and the runs nested in it.
_FAMILY = "session IN (SELECT ?1 UNION ALL SELECT id FROM sessions WHERE root = ?1)"


def family(db: Db, root: str) -> tuple[int, int]:
    """Cost and output tokens, as from the others here."""
    cost, output = db.execute(
        f"SELECT sum(cost), sum(output) FROM agent_sums WHERE {_FAMILY}", (root,)
    ).fetchone()
    return cost or 0, output or 0


def family_since(
    db: Db, root: str, since_ms: int, until_ms: int, *, other_work: bool = True
) -> tuple[int, int]:
    cost, output = db.execute(
        f"""SELECT sum(cost), sum(output) FROM charges
        WHERE {_FAMILY} AND at_ms BETWEEN ?2 AND ?3 AND (?4 OR kind != 'external')""",
        (root, since_ms, until_ms, other_work),
    ).fetchone()
    return cost or 0, output or 0


def by_loop(db: Db, root: str, since_ms: int) -> list[tuple[str | None, int, int]]:
    """A subagent's type (None for the rest), how many of those there were, and their cost."""
    return db.execute(
        f"""SELECT CASE WHEN agent IN ('', 'model-calls') THEN NULL ELSE ifnull(
            (SELECT type FROM agents WHERE agents.session = charges.session AND id = agent), ''
        ) END, count(DISTINCT agent), sum(cost)
        FROM charges WHERE {_FAMILY} AND at_ms >= ?2 GROUP BY 1 ORDER BY 3 DESC""",
        (root, since_ms),
    ).fetchall()


def agent(db: Db, session: str, agent_id: str) -> int:
    row = db.execute(
        "SELECT cost FROM agent_sums WHERE session = ? AND agent = ?", (session, agent_id)
    ).fetchone()
    return int(row[0]) if row else 0


def period(db: Db, start_ms: int, end_ms: int, folder: str | None = None) -> int:
    """Every session's cost, or that of a folder's project, between two quarter hours."""
    project = None if folder is None else folders.project_of(db, folder)
    row = db.execute(
        """SELECT sum(cost) FROM slot_sums WHERE slot >= ?1 AND slot < ?2
        AND (?3 IS NULL OR project IN (SELECT path FROM folders WHERE repository = ?3))""",
        (start_ms // SLOT_MS, end_ms // SLOT_MS, project),
    ).fetchone()
    return int(row[0] or 0)


def cost_between(db: Db, start_ms: int, end_ms: int) -> int:
    """Every session's cost between any two times."""
    return between(db, "total(cost)", "total(cost)", start_ms, end_ms, "")


def between(db: Db, of_slots: str, of_charges: str, start_ms: int, end_ms: int, model: str) -> int:
    """Whole quarter hours, less the charges in the first and last that lie outside the span."""
    first, after = start_ms // SLOT_MS, -(-end_ms // SLOT_MS)
    total = db.execute(
        f"SELECT {of_slots} FROM slot_sums WHERE slot >= ? AND slot < ? AND instr(lower(model), ?)",
        (first, after, model),
    ).fetchone()[0]
    for from_ms, to_ms in ((first * SLOT_MS, start_ms), (end_ms, after * SLOT_MS)):
        slot = from_ms // SLOT_MS
        if (
            from_ms < to_ms
            and db.execute("SELECT 1 FROM slot_sums WHERE slot = ?", (slot,)).fetchone()
        ):
            # Charges are indexed by session, so the slot's projects narrow down whose to look at.
            total -= db.execute(
                f"""SELECT {of_charges} FROM charges WHERE session IN (
                    SELECT id FROM sessions
                    WHERE project IN (SELECT project FROM slot_sums WHERE slot = ?)
                ) AND at_ms >= ? AND at_ms < ? AND instr(lower(model), ?)""",
                (slot, from_ms, to_ms, model),
            ).fetchone()[0]
    return max(0, round(float(total)))
