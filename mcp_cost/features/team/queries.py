"""The outbox and the sessions' accounts of a team budget."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.guards import STATE_KEPT_MS

LONGEST_WAIT_MS = HOUR_MS
# A row that waits any longer than that was dated by a clock that has since been set back.
_DUE = f"due_ms NOT BETWEEN ?2 + 1 AND ?2 + {LONGEST_WAIT_MS}"


class Job(NamedTuple):
    """One row of `team_outbox`."""

    route: str
    key: str
    session: str
    kind: str
    body: dict[str, Any]
    answer: dict[str, Any] | None = None
    due_ms: int | None = 0


def add(db: Db, job: Job) -> None:
    """A job that is there already stays as it is."""
    db.execute("INSERT OR IGNORE INTO team_outbox VALUES (?, ?, ?, ?, ?, ?, ?)", _row(job))


def update(db: Db, job: Job) -> None:
    db.execute(
        """UPDATE team_outbox SET session = ?3, kind = ?4, body = ?5, answer = ?6, due_ms = ?7
        WHERE route = ?1 AND key = ?2""",
        _row(job),
    )


def remove(db: Db, job: Job) -> None:
    db.execute("DELETE FROM team_outbox WHERE route = ? AND key = ?", job[:2])


def job(db: Db, route: str, key: str) -> Job | None:
    return next(iter(_select(db, "route = ? AND key = ?", route, key)), None)


def jobs(db: Db, route: str) -> list[Job]:
    return _select(db, "route = ? ORDER BY rowid", route)


def of_kind(db: Db, route: str, kind: str) -> list[Job]:
    return _select(db, "route = ? AND kind = ? ORDER BY rowid", route, kind)


def next_to_send(db: Db, route: str, session: str | None = None) -> Job | None:
    """The oldest job that waits for an answer."""
    where = """route = ?1 AND due_ms NOT NULL AND answer IS NULL
        AND (?2 IS NULL OR session = ?2) ORDER BY rowid LIMIT 1"""
    return next(iter(_select(db, where, route, session)), None)


def any_due(db: Db, route: str, now_ms: int) -> bool:
    query = f"SELECT 1 FROM team_outbox WHERE route = ?1 AND {_DUE} LIMIT 1"
    return db.execute(query, (route, now_ms)).fetchone() is not None


def postpone(db: Db, route: str, until_ms: int) -> None:
    """Every unanswered job needs no other courier until then."""
    db.execute(
        "UPDATE team_outbox SET due_ms = ? WHERE route = ? AND due_ms NOT NULL AND answer IS NULL",
        (until_ms, route),
    )


def retry_refused(db: Db, route: str, now_ms: int | None = None) -> None:
    """Put the refused charges back in the queue: all of them, or those that are due."""
    db.execute(
        f"""UPDATE team_outbox SET answer = NULL, due_ms = 0
        WHERE route = ?1 AND due_ms NOT NULL AND answer NOT NULL AND (?2 IS NULL OR {_DUE})""",
        (route, now_ms),
    )


def account(db: Db, route: str, session: str) -> str | None:
    query = "SELECT state FROM team_accounts WHERE route = ? AND session = ?"
    row = db.execute(query, (route, session)).fetchone()
    return str(row[0]) if row else None


def put_account(db: Db, route: str, session: str, state: str, swept_ms: int | None = None) -> None:
    db.execute(
        "INSERT OR REPLACE INTO team_accounts VALUES (?, ?, ?, ?)",
        (route, session, state, swept_ms),
    )


def unswept_sessions(db: Db, route: str) -> list[str]:
    query = "SELECT session FROM team_accounts WHERE route = ? AND swept_ms IS NULL"
    return [session for (session,) in db.execute(query, (route,))]


def prune_accounts(db: Db, now_ms: int) -> None:
    """A swept account outlives its session's saved state, whose older copy it overrules."""
    db.execute("DELETE FROM team_accounts WHERE swept_ms < ?", (now_ms - STATE_KEPT_MS - DAY_MS,))


def spend_by_model(db: Db, session: str, since_ms: int, until_ms: int) -> dict[str, int]:
    """Without nested runs, which have accounts of their own, or other paid work."""
    return dict(
        db.execute(
            """SELECT model, sum(cost) FROM charges
            WHERE session = ? AND at_ms BETWEEN ? AND ? AND kind != 'external' GROUP BY model""",
            (session, since_ms, until_ms),
        )
    )


def _row(job: Job) -> tuple[object, ...]:
    return (*job[:4], json.dumps(job.body), job.answer and json.dumps(job.answer), job.due_ms)


def _select(db: Db, where: str, *values: object) -> list[Job]:
    rows = db.execute(f"SELECT * FROM team_outbox WHERE {where}", values)
    return [
        Job(route, key, session, kind, json.loads(body), answer and json.loads(answer), due_ms)
        for route, key, session, kind, body, answer, due_ms in rows
    ]
