"""What guards share with each other and with the server: state, holds, calls and grants."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.core.payers import UNKNOWN
from mcp_cost.ledger.db import Db

STATE_KEPT_MS = 90 * DAY_MS


class Hold(NamedTuple):
    id: str
    root: str
    session: str
    project: str
    amount: int
    expires_ms: int
    at_most: int = 0  # These only for a request.
    process: str = ""
    app: str = ""
    provider: str = UNKNOWN
    payer: str = UNKNOWN
    agent: str = ""
    model: str = ""
    made_ms: int = 0

    @property
    def is_reservation(self) -> bool:
        return self.id.startswith("external:")


def publish(db: Db, session: str, seen_ms: int, process: str, state: str) -> None:
    db.execute(
        """INSERT INTO guards VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (session) DO UPDATE SET seen_ms = ?2, process = ?3, state = ?4""",
        (session, seen_ms, process, state),
    )


def state(db: Db, session: str) -> str | None:
    row = db.execute("SELECT state FROM guards WHERE session = ?", (session,)).fetchone()
    return str(row[0]) if row else None


def state_in_process(db: Db, process: str) -> str | None:
    row = db.execute(
        "SELECT state FROM guards WHERE process = ? ORDER BY seen_ms DESC LIMIT 1", (process,)
    ).fetchone()
    return str(row[0]) if row else None


def recent_states(db: Db, most: int) -> list[str]:
    """Newest first."""
    rows = db.execute("SELECT state FROM guards ORDER BY seen_ms DESC LIMIT ?", (most,))
    return [text for (text,) in rows]


def any_seen_since(db: Db, since_ms: int) -> bool:
    return bool(db.execute("SELECT 1 FROM guards WHERE seen_ms >= ?", (since_ms,)).fetchone())


def put_hold(db: Db, hold: Hold) -> None:
    db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?)", hold[:6])
    if not hold.is_reservation:
        db.execute(f"INSERT OR REPLACE INTO bounds VALUES (?{', ?' * 8})", (hold.id, *hold[6:]))


def drop_hold(db: Db, hold_id: str) -> bool:
    return bool(db.execute("DELETE FROM holds WHERE id = ?", (hold_id,)).rowcount)


def holds(db: Db, now_ms: int) -> list[Hold]:
    """The live holds. One that outlasts any lifetime was made before the clock went back."""
    where = "h.amount >= 0 AND expires_ms > ? AND expires_ms <= ?"
    return _holds(db, where, (now_ms, now_ms + DAY_MS))


def request_holds(db: Db) -> list[Hold]:
    """Expired ones too: a request whose process was killed is owed however late that is seen."""
    return _holds(db, "h.amount >= 0 AND b.process != ''", ())


def _holds(db: Db, where: str, values: tuple[int, ...]) -> list[Hold]:
    rows = db.execute(
        f"""SELECT h.*, max(h.amount, ifnull(b.amount, 0)),
            b.process, b.app, b.provider, b.payer, b.agent, b.model, b.made_ms
        FROM holds h LEFT JOIN bounds b USING (id) WHERE {where}""",
        values,
    )
    return [Hold(*row[:7]) if row[7] is None else Hold(*row) for row in rows]


def note_call(db: Db, call_id: str, session: str, agent: str, now_ms: int) -> None:
    db.execute(
        "INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?)", (call_id, session, agent, now_ms)
    )


def caller(db: Db, call_id: str) -> tuple[str, str, int] | None:
    """The session and agent that made a call, and when."""
    row = db.execute("SELECT session, agent, at_ms FROM calls WHERE id = ?", (call_id,)).fetchone()
    return (row[0], row[1], row[2]) if row else None


def grants(db: Db, session: str) -> dict[str, int]:
    rows = db.execute(
        "SELECT key, CAST(amount AS INTEGER) FROM grants WHERE session = ?", (session,)
    )
    return dict(rows.fetchall())


def set_grant(db: Db, session: str, key: str, amount: int) -> None:
    db.execute("INSERT OR REPLACE INTO grants VALUES (?, ?, ?)", (session, key, amount))


def drop_grant(db: Db, session: str, key: str) -> None:
    db.execute("DELETE FROM grants WHERE session = ? AND key = ?", (session, key))


def prune(db: Db, now_ms: int) -> None:
    db.execute("DELETE FROM holds WHERE expires_ms <= ?", (now_ms,))
    db.execute("DELETE FROM calls WHERE at_ms < ?", (now_ms - 24 * HOUR_MS,))
    db.execute("DELETE FROM guards WHERE seen_ms < ?", (now_ms - STATE_KEPT_MS,))
