"""How much was spent in a scope. Each query's time is independent of the ledger's size.

Without `plan`, a cost leaves out what a subscription's allowance paid for.
"""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.core.events import SIDE_CALLS
from mcp_cost.core.payers import PLAN
from mcp_cost.ledger import folders
from mcp_cost.ledger.db import Db

SLOT_MS = 900_000

# A session and the runs nested in it.
_FAMILY = "session IN (SELECT ?1 UNION ALL SELECT id FROM sessions WHERE root = ?1)"


def family(db: Db, root: str, *, plan: bool = True) -> tuple[int, int]:
    """Cost and output tokens, as from the others here."""
    cost, output = db.execute(
        f"SELECT sum(cost - plan_cost * ?2), sum(output) FROM agent_sums WHERE {_FAMILY}",
        (root, not plan),
    ).fetchone()
    return cost or 0, output or 0


def family_since(
    db: Db, root: str, since_ms: int, until_ms: int, *, other_work: bool = True, plan: bool = True
) -> tuple[int, int]:
    cost, output = db.execute(
        f"""SELECT sum(cost * (?5 OR payer != '{PLAN}')), sum(output) FROM charges
        WHERE {_FAMILY} AND at_ms BETWEEN ?2 AND ?3 AND (?4 OR kind != 'external')""",
        (root, since_ms, until_ms, other_work, plan),
    ).fetchone()
    return cost or 0, output or 0


def by_loop(db: Db, root: str, since_ms: int) -> list[tuple[str | None, int, int]]:
    """A subagent's type (None for the rest), how many of those there were, and their cost."""
    return db.execute(
        f"""SELECT CASE WHEN agent IN ('', '{SIDE_CALLS}') THEN NULL ELSE ifnull(
            (SELECT type FROM agents WHERE agents.session = charges.session AND id = agent), ''
        ) END, count(DISTINCT agent), sum(cost)
        FROM charges WHERE {_FAMILY} AND at_ms >= ?2 GROUP BY 1 ORDER BY 3 DESC""",
        (root, since_ms),
    ).fetchall()


def agent(db: Db, session: str, agent_id: str, *, plan: bool = True) -> int:
    row = db.execute(
        "SELECT cost - plan_cost * ? FROM agent_sums WHERE session = ? AND agent = ?",
        (not plan, session, agent_id),
    ).fetchone()
    return int(row[0]) if row else 0


def period(
    db: Db, start_ms: int, end_ms: int, folder: str | None = None, *, plan: bool = True
) -> int:
    """What counts toward limits between two quarter hours: in all, or in a folder's project."""
    if folder is None:
        return _period(db, start_ms, end_ms, plan, "", [])
    paths = "SELECT path FROM folders WHERE repository = ?"
    return _period(db, start_ms, end_ms, plan, paths, [folders.project_of(db, folder)])


def period_within(
    db: Db, start_ms: int, end_ms: int, roots: Iterable[str], *, plan: bool = True
) -> int:
    """The same, for the work in or under any of some folders, their worktrees included."""
    folders.place(db)
    return _period(db, start_ms, end_ms, plan, *folders.within(roots))


def _period(db: Db, start_ms: int, end_ms: int, plan: bool, paths: str, values: list[str]) -> int:
    row = db.execute(
        f"""SELECT sum(cost) FROM slot_sums WHERE slot >= ? AND slot < ? AND limited
        AND (? OR payer != '{PLAN}') {paths and f"AND project IN ({paths})"}""",
        (start_ms // SLOT_MS, end_ms // SLOT_MS, plan, *values),
    ).fetchone()
    return int(row[0] or 0)


def cost_between(db: Db, start_ms: int, end_ms: int, app: str = "") -> int:
    """Every session's cost between any two times, or that of one app's."""
    return between(db, "total(cost)", "total(cost)", start_ms, end_ms, "", app)


def between(
    db: Db, of_slots: str, of_charges: str, start_ms: int, end_ms: int, model: str, app: str = ""
) -> int:
    """Whole quarter hours, less the charges in the first and last that lie outside the span."""
    first, after = start_ms // SLOT_MS, -(-end_ms // SLOT_MS)
    wanted = "instr(lower(model), ?) AND ? IN ('', app)"
    total = db.execute(
        f"SELECT {of_slots} FROM slot_sums WHERE slot >= ? AND slot < ? AND {wanted}",
        (first, after, model, app),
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
                ) AND at_ms >= ? AND at_ms < ? AND {wanted}""",
                (slot, from_ms, to_ms, model, app),
            ).fetchone()[0]
    return max(0, round(float(total)))
