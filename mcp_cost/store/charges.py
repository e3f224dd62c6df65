"""Write and look up the rows of the ledger."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mcp_cost.hints import NamedTuple
from mcp_cost.meter.usage import Usage
from mcp_cost.store.db import Db, Transaction
from mcp_cost.store.sums import SLOT_MS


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


_SAME_PROMPT = """session = ? AND agent = ? AND input = ? AND cache_read = ?
    AND cache_write_5m + cache_write_1h = ?"""


def select(db: Db, where: str, values: Sequence[object] = ()) -> list[Charge]:
    """For this package's modules, which pass only literal SQL."""
    return [Charge(*row) for row in db.execute(f"SELECT * FROM charges WHERE {where}", values)]


def add(db: Db, rows: Iterable[tuple[object, ...]]) -> None:
    """The only way in, because it also moves the running sums."""
    with Transaction(db):
        (last,) = db.execute("SELECT coalesce(max(rowid), 0) FROM charges").fetchone()
        db.executemany(f"INSERT INTO charges VALUES ({', '.join('?' * len(Charge._fields))})", rows)
        db.execute(
            f"""INSERT INTO sum_changes SELECT 1, session, agent, project, model, min(at_ms),
                sum(cost), sum(input), sum(output), sum(cache_read), sum(cache_write_5m),
                sum(cache_write_1h), sum(kind = 'request' AND part = 0)
            FROM charges NOT INDEXED WHERE rowid > ?
            GROUP BY at_ms / {SLOT_MS}, model, agent, session, project""",
            (last,),
        )


def remove(db: Db, key: str) -> None:
    db.execute("DELETE FROM charges WHERE key = ?", (key,))


def by_key(db: Db, keys: Sequence[str]) -> dict[str, Charge]:
    found = {}
    for start in range(0, len(keys), 32):
        some = [*keys[start : start + 32], *[""] * 31][:32]  # Padded, so the statement is reused.
        for row in select(db, f"part = 0 AND key IN (?{', ?' * 31})", some):
            found[row.key] = row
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
