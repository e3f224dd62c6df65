"""The git branch that each request was made on."""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.ledger.db import Db

_LATEST = """(SELECT name FROM branches WHERE branches.session = charges.session
    AND branches.agent = {} AND branches.at_ms <= charges.at_ms
    ORDER BY branches.at_ms DESC LIMIT 1)"""
# For a query on `charges`: the branch that a row's loop was on, else its session's; or ''.
OF_CHARGE = f"""coalesce({_LATEST.format("charges.agent")}, {_LATEST.format("''")}, (
    SELECT name FROM branches WHERE branches.session = charges.session
    ORDER BY branches.agent, branches.at_ms LIMIT 1), '')"""


def add(db: Db, rows: Iterable[tuple[str, str, int, str]]) -> None:
    """Session, agent, and the time from which it was on the branch named."""
    db.executemany("INSERT OR REPLACE INTO branches VALUES (?, ?, ?, ?)", rows)
