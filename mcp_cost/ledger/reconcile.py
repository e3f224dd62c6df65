"""Book what an app's own total holds beyond the requests we have lines for.

Histories miss web searches, titles and interrupted responses. The excess is always worked out
afresh from the totals and the lines, so it gives way when a late line arrives.
"""

from __future__ import annotations

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core.settle import NOISE
from mcp_cost.ledger import charges, copies, sessions
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db


def add_total(db: Db, session: str, total: int, at_ms: int, *, live: bool = False) -> bool:
    """Record a whole-session total. Of the many live ones, only the highest is kept."""
    if live:
        db.execute(
            "DELETE FROM cli_totals WHERE session = ? AND live AND total < ?", (session, total)
        )
    added = db.execute(
        """INSERT INTO cli_totals VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (session, total) DO UPDATE SET at_ms = ?3, live = 0
        WHERE NOT ?4 AND (live OR ?3 < at_ms)""",
        (session, total, at_ms, live),
    )
    return added.rowcount > 0


def _any_totals(db: Db) -> bool:
    return bool(db.execute("SELECT 1 FROM cli_totals LIMIT 1").fetchone())


def totals(db: Db, session: str) -> list[tuple[int, int, bool]]:
    """Time, total and whether it was seen live, and not in the history, oldest first."""
    return db.execute(
        "SELECT at_ms, total, live FROM cli_totals WHERE session = ? ORDER BY 1, 2", (session,)
    ).fetchall()


def set_run(db: Db, session: str, since_ms: int, growth: int, at_ms: int) -> None:
    db.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", (session, since_ms, growth, at_ms)
    )


def runs(db: Db, session: str) -> list[tuple[int, int, int]]:
    """Start, growth and time of the last report, oldest first."""
    return db.execute(
        "SELECT since_ms, growth, at_ms FROM runs WHERE session = ? ORDER BY 1", (session,)
    ).fetchall()


def _itemised(db: Db, session: str, since_ms: int, until_ms: int, reported_ms: int = 0) -> int:
    """What a total holds for the requests we have rows for. It may hold a killed one, if that was
    made before the total was reported."""
    row = db.execute(
        """SELECT sum(CASE WHEN kind = 'estimate' AND at_ms < ?4 THEN cost ELSE list_cost END)
        FROM charges WHERE session = ?1 AND at_ms >= ?2 AND at_ms < ?3""",
        (session, since_ms, until_ms, reported_ms),
    ).fetchone()
    return int(row[0] or 0)


def first_request_ms(db: Db, session: str) -> int | None:
    row = db.execute(
        "SELECT at_ms FROM charges WHERE session = ? AND kind = 'request' ORDER BY at_ms LIMIT 1",
        (session,),
    ).fetchone()
    return int(row[0]) if row else None


def reconcile_with_forks(db: Db, session: str, seen: tuple[str, ...] = ()) -> None:
    """What a fork inherited depends on its parent's figures, so it follows its parent."""
    reconcile(db, session)
    if _any_totals(db):
        for fork in copies.holders(db, session):
            if fork not in seen and copies.owners(db, fork)[0] == session:
                reconcile_with_forks(db, fork, (*seen, session))


def reconcile(db: Db, session: str) -> None:
    watched, reported = runs(db, session), totals(db, session)
    if not watched and not reported:
        return
    rows = charges.unitemised(db, session)
    of_runs, until_ms, overlap = [], FOREVER_MS, 0
    for since_ms, growth, at_ms in reversed(watched):
        # With one session open twice, the earlier run's lines also fall in the later one's time.
        excess = growth - _itemised(db, session, since_ms, until_ms, at_ms) + overlap
        until_ms, overlap, excess = since_ms, min(excess, 0), _above_noise(excess)
        _resize(db, session, rows, f"run:{session}:{since_ms}:", excess, at_ms)
        of_runs.append((since_ms, excess))

    inherited = _inherited(db, session, reported[0][0]) if reported else 0
    booked = from_live = 0
    for at_ms, total, live in sorted(reported, key=lambda entry: entry[1]):
        # A total written at exit covers all that happened until the session was taken up again.
        resumed = [since_ms for since_ms, _ in of_runs if since_ms > at_ms]
        if not live:
            resumed.append(sessions.prompt_after(db, session, at_ms) or FOREVER_MS)
        until_ms = min(resumed, default=FOREVER_MS)
        known = inherited + booked + _itemised(db, session, 0, until_ms, at_ms)
        known += sum(excess for since_ms, excess in of_runs if since_ms < until_ms)
        excess = _above_noise(total - known)
        booked += excess
        if live:
            from_live += excess
        else:
            _resize(db, session, rows, f"exit:{session}:{total}:", excess, at_ms)
    last_ms = max((at_ms for at_ms, *_ in reported), default=0)
    _resize(db, session, rows, f"line:{session}:", from_live, last_ms)


def _above_noise(excess: int) -> int:
    return excess if excess > NOISE else 0


def _resize(db: Db, session: str, rows: list[Charge], prefix: str, target: int, at_ms: int) -> None:
    """Make the rows under `prefix` add up to `target`. Growth is dated; the newest gives way."""
    own = [row for row in rows if row.key.startswith(prefix)]
    change = target - sum(row.cost for row in own)
    if change > 0:
        key = f"{prefix}{at_ms}"
        if same_time := [row for row in own if row.key == key]:
            charges.set_cost(db, key, same_time[0].cost + change)
        else:
            charges.add(db, [_unitemised(db, session, key, at_ms, change)])
    while change < 0:
        row = own.pop()
        if row.cost + change > 0:
            charges.set_cost(db, row.key, row.cost + change)
        else:
            charges.remove(db, row.key)
        change += row.cost


def _unitemised(db: Db, session: str, key: str, at_ms: int, cost: int) -> Charge:
    """It was paid for as the request before it was."""
    place = (session, "", sessions.project(db, session), at_ms)
    row = Charge(key, 0, "unitemised", *place, cost=cost, app=sessions.app(db, session))
    where = "session = ? AND at_ms <= ? AND kind = 'request' ORDER BY at_ms DESC LIMIT 1"
    for last in charges.select(db, where, (session, at_ms)):
        row = row._replace(
            app=last.app, provider=last.provider, payer=last.payer, limited=last.limited
        )
    return row


def _inherited(db: Db, session: str, by_ms: int, seen: tuple[str, ...] = ()) -> int:
    """The part of a fork's total that its parent spent. Too much loses a side call at worst."""
    parents = [owner for owner in copies.owners(db, session) if owner not in seen]
    if not parents:
        return 0
    parent = parents[0]
    forked_ms = first_request_ms(db, session) or by_ms + 1
    spent = _itemised(db, parent, 0, forked_ms)
    spent += _inherited(db, parent, forked_ms, (*seen, session))
    spent += sum(row.cost for row in charges.unitemised(db, parent) if row.at_ms < forked_ms)
    return max([spent, *(n for at_ms, n, _ in totals(db, parent) if at_ms < forked_ms)])
