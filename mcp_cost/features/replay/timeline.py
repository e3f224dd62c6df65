"""Everything that the gate would have seen, in the order it happened."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.decisions import LogEntry


class PromptTime(NamedTuple):
    at_ms: int
    session: str


class End(NamedTuple):
    """Nothing more comes from the session or the runs nested in it, so it can be forgotten."""

    at_ms: int
    session: str


def charges(db: Db) -> Iterator[Charge]:
    """Oldest first. What Claude Code's total added follows the request it is dated by."""
    rows = db.execute("SELECT * FROM charges ORDER BY at_ms, kind != 'request', key, part")
    return map(Charge._make, rows)


def prompts(db: Db) -> Iterator[PromptTime]:
    return map(PromptTime._make, db.execute("SELECT at_ms, session FROM prompts ORDER BY 1, 2"))


def ends(db: Db, roots: Mapping[str, str], refusals: Iterable[LogEntry]) -> list[End]:
    rows = db.execute(
        """SELECT session, max(at_ms) FROM charges GROUP BY 1
        UNION ALL SELECT session, max(at_ms) FROM prompts GROUP BY 1"""
    )
    last_ms: dict[str, int] = {}
    for session, at_ms in chain(rows, ((entry.session, entry.at_ms) for entry in refusals)):
        root = roots.get(session, session)
        last_ms[root] = max(at_ms, last_ms.get(root, 0))
    return sorted(map(End, last_ms.values(), last_ms))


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


def most_sessions(db: Db) -> int:
    """No replay meets more, with those that were refused before they spent anything."""
    query = "SELECT count(*) FROM (SELECT id FROM sessions UNION SELECT session FROM decisions)"
    return int(db.execute(query).fetchone()[0])
