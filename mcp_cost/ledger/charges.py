"""Write and look up the rows of the ledger."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core.events import SIDE_CALLS
from mcp_cost.core.payers import UNKNOWN
from mcp_cost.core.usage import Usage
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.ledger.sums import SLOT_MS

ESTIMATE = "estimate"  # The kind of a request that was killed before its cost was known.
USED = "+"  # Added to a ticket once its line has come.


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
    app: str = ""
    provider: str = UNKNOWN
    payer: str = UNKNOWN
    limited: bool = True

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
_IN_A_LOOP = f"kind = 'request' AND part = 0 AND agent != '{SIDE_CALLS}'"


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
        db.executemany(f"INSERT OR FAIL INTO sum_changes VALUES (1{', ?' * 16})", _summed(rows))


def _summed(rows: Sequence[tuple[Any, ...]]) -> Iterator[tuple[object, ...]]:
    """One change to the sums for each run of rows that share a loop, a model and a slot."""
    for place, run in groupby(rows, lambda row: (row[2:6], row[7], row[22:], row[6] // SLOT_MS)):
        (kind, *loop), model, who, _ = place
        column = [*zip(*run)]
        requests = column[1].count(0) if kind == "request" else 0
        amounts = map(sum, (column[18], *column[8:13]))
        yield *loop, model, *who, min(column[6]), *amounts, requests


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
    return bool(select(db, "ticket IN (?, ?)", (ticket, ticket + USED)))


def waiting(db: Db, session: str, since_ms: int = 0, until_ms: int = FOREVER_MS) -> list[Charge]:
    """The session's stand-ins."""
    query = """SELECT * FROM charges INDEXED BY charges_awaiting_line
        WHERE ticket = key AND session = ? AND at_ms BETWEEN ? AND ?"""
    return list(map(Charge._make, db.execute(query, (session, since_ms, until_ms))))


def waiting_in_proxied(db: Db) -> list[tuple[str, int, int]]:
    """The proxy's sessions, each with the times of its first and last charge."""
    return db.execute(
        """SELECT id, (SELECT min(at_ms) FROM charges WHERE session = id) AS first_ms,
            (SELECT max(at_ms) FROM charges WHERE session = id)
        FROM sessions INDEXED BY sessions_proxied WHERE proxied AND first_ms IS NOT NULL"""
    ).fetchall()


def estimates(db: Db, session: str) -> list[tuple[Charge, int]]:
    """The session's killed requests, each with the latest time that its line could bear."""
    rows = db.execute(
        """SELECT charges.*, until_ms FROM estimates CROSS JOIN charges USING (key)
        WHERE estimates.session = ? ORDER BY at_ms""",
        (session,),
    )
    return [(Charge._make(row[:-1]), row[-1]) for row in rows]


def line_of(db: Db, live: Charge) -> Charge | None:
    """The history's row for a request that was seen live, if it was read first."""
    found = select(
        db,
        """session = ?1 AND at_ms >= ?3 AND kind = ?4 AND ticket IS NULL AND part = 0
        AND input + cache_read + cache_write_5m + cache_write_1h = ?5
        AND (agent = ?2 OR ?5 AND output = ?6) ORDER BY agent != ?2 LIMIT 1""",
        (live.session, live.agent, live.at_ms, live.kind, live.usage.prompt, live.output),
    )
    return found[0] if found else None


def first_unseen(db: Db, session: str, agent: str, since_ms: int, until_ms: int) -> Charge | None:
    """The loop's first request in that time that only its history told of."""
    found = select(
        db,
        """session = ? AND agent = ? AND at_ms BETWEEN ? AND ? AND kind = 'request'
        AND ticket IS NULL AND part = 0 ORDER BY at_ms LIMIT 1""",
        (session, agent, since_ms, until_ms),
    )
    return found[0] if found else None


def mark_seen(db: Db, key: str, ticket: str, live: Charge) -> None:
    """Give the history's rows for a request what was learnt of it live."""
    db.execute(
        """UPDATE charges SET ticket = CASE part WHEN 0 THEN ?2 END, session = ?3, project = ?4,
            provider = CASE ?5 WHEN ?7 THEN provider ELSE ?5 END,
            payer = CASE ?6 WHEN ?7 THEN payer ELSE ?6 END, limited = 1
        WHERE key = ?1""",
        (key, ticket, live.session, live.project, live.provider, live.payer, UNKNOWN),
    )


def note_payer(db: Db, session: str, since_ms: int, payer: str, if_fast: str = "") -> None:
    """Name the payer of what a live session has spent since then, where no hook saw the request."""
    db.execute(
        """UPDATE charges SET payer = CASE WHEN fast THEN ?4 ELSE ?3 END
        WHERE session = ?1 AND at_ms >= ?2 AND payer = ?5 AND kind != 'external'""",
        (session, since_ms, payer, if_fast or payer, UNKNOWN),
    )


def latest(db: Db, session: str, agent: str | None, most: int) -> list[Charge]:
    """One loop's last requests (any loop's for None), oldest first. Side calls are left out."""
    return select(
        db,
        f"""session = ?1 AND (?2 IS NULL OR agent = ?2) AND {_IN_A_LOOP}
        ORDER BY at_ms DESC LIMIT ?3""",
        (session, agent, most),
    )[::-1]


def firsts(db: Db, session: str, most: int) -> list[Charge]:
    """The first requests of the session's last subagents, oldest first."""
    where = f"""session = ?1 AND kind = 'request' AND part = 0 AND (agent, at_ms) IN (
        SELECT agent, min(at_ms) FROM charges
        WHERE session = ?1 AND agent NOT IN ('', '{SIDE_CALLS}') GROUP BY agent
    )"""
    return select(db, f"{where} ORDER BY at_ms DESC LIMIT ?2", (session, most))[::-1]


def runs_of(db: Db, agent_type: str, since_ms: int, most: int) -> dict[str, list[Charge]]:
    """The charges of the latest subagents of a type, by their ids."""
    agents = db.execute(
        """SELECT session, id FROM agents JOIN agent_sums USING (session)
        WHERE agent = id AND type = ? AND first_ms >= ? ORDER BY first_ms DESC LIMIT ?""",
        (agent_type, since_ms, most),
    ).fetchall()
    runs = {pair[1]: select(db, "session = ? AND agent = ?", pair) for pair in agents}
    return {agent: rows for agent, rows in runs.items() if rows}


def sessions_since(db: Db, since_ms: int) -> Iterator[list[Charge]]:
    """Each session's requests from a time on, oldest first. Side calls are left out."""
    for (session,) in db.execute("SELECT DISTINCT session FROM agent_sums").fetchall():
        where = f"session = ? AND at_ms >= ? AND {_IN_A_LOOP} ORDER BY at_ms"
        if rows := select(db, where, (session, since_ms)):
            yield rows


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
