"""Requests by the loop that made them: a session's main loop, or one subagent."""

from __future__ import annotations

from collections.abc import Iterator

from mcp_cost.ledger import charges
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db

_REQUEST = "kind = 'request' AND part = 0 AND agent != 'model-calls'"


def runs_of(db: Db, agent_type: str, since_ms: int, most: int) -> dict[str, list[Charge]]:
    """The charges of the latest subagents of a type, by their ids."""
    agents = db.execute(
        """SELECT session, id FROM agents JOIN agent_sums USING (session)
        WHERE agent = id AND type = ? AND first_ms >= ? ORDER BY first_ms DESC LIMIT ?""",
        (agent_type, since_ms, most),
    ).fetchall()
    runs = {pair[1]: charges.select(db, "session = ? AND agent = ?", pair) for pair in agents}
    return {agent: rows for agent, rows in runs.items() if rows}


def sessions_since(db: Db, since_ms: int) -> Iterator[list[Charge]]:
    """Each session's requests from a time on, oldest first. Side calls are left out."""
    for (session,) in db.execute("SELECT DISTINCT session FROM agent_sums").fetchall():
        where = f"session = ? AND at_ms >= ? AND {_REQUEST} ORDER BY at_ms"
        if rows := charges.select(db, where, (session, since_ms)):
            yield rows


def agent_types(db: Db, session: str) -> dict[str, str]:
    return dict(db.execute("SELECT id, type FROM agents WHERE session = ?", (session,)).fetchall())
