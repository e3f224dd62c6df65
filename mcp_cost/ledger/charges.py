"""Write and look up the rows of the ledger."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

from mcp_cost.core.usage import Usage
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.ledger.sums import SLOT_MS


class Charge(NamedTuple):
    """One row of `charges`; the schema explains the columns."""

    key: str
    part: int
    kind: str
    session: str
    agent: str
    project: str
    at_ms: int
    model: str = ""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    searches: int = 0
    fast: bool = False
    us: bool = False
    context: int = 0
    final: bool = True
    cost: int = 0
    list_cost: int = 0
    priced: bool = True
    ticket: str | None = None

    @property
    def usage(self) -> Usage:
        return Usage(*self[8:16])


_ROW = f"({', '.join('?' * len(Charge._fields))})"
_AT_ONCE = 32  # Rows to a statement in a scan. An old SQLite takes 999 values at most.
# FAIL leaves the undoing to the transaction, which spares each statement a journal of its own.
_INSERT = f"INSERT OR FAIL INTO charges VALUES {_ROW}"
_INSERT_MANY = _INSERT + f", {_ROW}" * (_AT_ONCE - 1)
_BY_KEYS = f"""SELECT charges.* FROM (VALUES (?){", (?)" * (_AT_ONCE - 1)})
    CROSS JOIN charges ON key = column1 AND part = 0"""
_SAME_PROMPT = """session = ? AND agent = ? AND input = ? AND cache_read = ?
    AND cache_write_5m + cache_write_1h = ?"""


def select(db: Db, where: str, values: Sequence[object] = ()) -> list[Charge]:
    """For this package's modules, which pass only literal SQL."""
    return list(map(Charge._make, db.execute(f"SELECT * FROM charges WHERE {where}", values)))


def add(db: Db, rows: Sequence[tuple[object, ...]]) -> None:
    """The only way in, because it also moves the running sums."""
    with Transaction(db):
        bulk = len(rows) - len(rows) % _AT_ONCE
        for start in range(0, bulk, _AT_ONCE):
            values = [*chain.from_iterable(rows[start : start + _AT_ONCE])]
            db.execute(_INSERT_MANY, values)
        db.executemany(_INSERT, rows[bulk:])
        db.executemany(f"INSERT OR FAIL INTO sum_changes VALUES (1{', ?' * 12})", _summed(rows))


def _summed(rows: Sequence[tuple[Any, ...]]) -> Iterator[tuple[object, ...]]:
    """One change to the sums for each run of rows that share a loop, a model and a slot."""
    for place, run in groupby(rows, lambda row: (row[2:6], row[7], row[6] // SLOT_MS)):
        (kind, *loop), model, _ = place
        column = [*zip(*run)]
        requests = column[1].count(0) if kind == "request" else 0
        yield *loop, model, min(column[6]), sum(column[18]), *map(sum, column[8:13]), requests


def remove(db: Db, key: str) -> None:
    db.execute("DELETE FROM charges WHERE key = ?", (key,))


def by_key(db: Db, keys: list[str]) -> dict[str, Charge]:
    found = {}
    for start in range(0, len(keys), _AT_ONCE):
        some = keys[start : start + _AT_ONCE]
        some += [""] * (_AT_ONCE - len(some))  # Padded, so the statement is reused.
        for row in db.execute(_BY_KEYS, some):
            found[row[0]] = Charge._make(row)
    return found


def has_ticket(db: Db, ticket: str) -> bool:
    return bool(select(db, "ticket = ?", (ticket,)))


def any_awaiting_line(db: Db, session: str) -> bool:
    query = """SELECT 1 FROM charges INDEXED BY charges_awaiting_line
        WHERE ticket = key AND session = ? LIMIT 1"""
    return db.execute(query, (session,)).fetchone() is not None


def awaiting_line(db: Db, session: str, agent: str, usage: Usage, at_ms: int) -> Charge | None:
    """The relay's row for the request that this transcript line describes."""
    found = select(
        db,
        f"ticket = key AND {_SAME_PROMPT} AND at_ms <= ? ORDER BY output != ?, at_ms LIMIT 1",
        (session, agent, usage.input, usage.cache_read, usage.cache_write, at_ms, usage.output),
    )
    return found[0] if found else None


def attach_ticket(db: Db, row: Charge, since_ms: int) -> bool:
    """Mark the transcript's row for this relayed request, if its line was read first."""
    changed = db.execute(
        f"""UPDATE charges SET ticket = ? WHERE rowid = (
            SELECT rowid FROM charges WHERE {_SAME_PROMPT} AND at_ms >= ?
            AND ticket IS NULL AND part = 0 AND kind = ? LIMIT 1)""",
        (
            row.key,
            row.session,
            row.agent,
            row.input,
            row.cache_read,
            row.usage.cache_write,
            since_ms,
            row.kind,
        ),
    )
    return changed.rowcount > 0


def latest(db: Db, session: str, agent: str | None, most: int) -> list[Charge]:
    """One loop's last requests (any loop's for None), oldest first. Side calls are left out."""
    return select(
        db,
        """session = ?1 AND (?2 IS NULL OR agent = ?2) AND kind = 'request' AND part = 0
        AND agent != 'model-calls' ORDER BY at_ms DESC LIMIT ?3""",
        (session, agent, most),
    )[::-1]


def firsts(db: Db, session: str, most: int) -> list[Charge]:
    """The first requests of the session's last subagents, oldest first."""
    where = """session = ?1 AND kind = 'request' AND part = 0 AND (agent, at_ms) IN (
        SELECT agent, min(at_ms) FROM charges
        WHERE session = ?1 AND agent NOT IN ('', 'model-calls') GROUP BY agent
    )"""
    return select(db, f"{where} ORDER BY at_ms DESC LIMIT ?2", (session, most))[::-1]


def unitemised(db: Db, session: str) -> list[Charge]:
    return select(db, "kind = 'unitemised' AND session = ? ORDER BY at_ms, key", (session,))


def unpriced_models(db: Db) -> list[str]:
    rows = db.execute("SELECT DISTINCT model FROM charges WHERE priced = 0 ORDER BY model")
    return [model for (model,) in rows]


def guessed(db: Db, since_ms: int, root: str | None) -> list[tuple[str, int]]:
    """Spend at a guessed price by model, the most first: of one session's family, or of all."""
    return db.execute(
        """SELECT model, sum(cost) FROM charges INDEXED BY charges_unpriced
        WHERE priced = 0 AND at_ms >= ?1 AND (?2 IS NULL OR session = ?2
            OR session IN (SELECT id FROM sessions WHERE root = ?2))
        GROUP BY model ORDER BY 2 DESC""",
        (since_ms, root),
    ).fetchall()


def unpriced(db: Db, model: str, most: int) -> list[Charge]:
    return select(db, "priced = 0 AND model = ? LIMIT ?", (model, most))


def set_price(db: Db, row: Charge, cost: int) -> None:
    db.execute(
        "UPDATE charges SET cost = ?, priced = 1 WHERE key = ? AND part = ?",
        (cost, row.key, row.part),
    )


def set_cost(db: Db, key: str, cost: int) -> None:
    db.execute("UPDATE charges SET cost = ? WHERE key = ?", (cost, key))
