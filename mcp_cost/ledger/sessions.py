"""What is known of sessions besides their charges."""

from __future__ import annotations

from typing import Any

from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import AllowanceReading, Facts
from mcp_cost.text import storable

_LATEST = """(SELECT name FROM branches WHERE branches.session = charges.session
    AND branches.agent = {} AND branches.at_ms <= charges.at_ms
    ORDER BY branches.at_ms DESC LIMIT 1)"""
# For a query on `charges`: the branch that a row's loop was on, else its session's; or ''.
BRANCH_OF_CHARGE = f"""coalesce({_LATEST.format("charges.agent")}, {_LATEST.format("''")}, (
    SELECT name FROM branches WHERE branches.session = charges.session
    ORDER BY branches.agent, branches.at_ms LIMIT 1), '')"""
# Likewise the pull request that it was for: the next that its session opened, else the last; or ''.
PULL_REQUEST_OF_CHARGE = """coalesce(
    (SELECT url FROM pull_requests p WHERE p.session = charges.session AND p.at_ms >= charges.at_ms
        ORDER BY p.at_ms LIMIT 1),
    (SELECT url FROM pull_requests p WHERE p.session = charges.session
        ORDER BY p.at_ms DESC LIMIT 1), '')"""


def note_facts(db: Db, app: str, facts: Facts) -> None:
    db.executemany(
        """INSERT INTO sessions (id, app) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET app = ?2 WHERE app = ''""",
        [(session, app) for session in {*facts.projects, *facts.requests}],
    )
    for session, (at_ms, path) in facts.projects.items():
        note_project(db, session, path, at_ms)
    for session, at_ms in facts.births.items():
        note_birth(db, session, at_ms)
    for session, at_ms in facts.compactions:
        note_compaction(db, session, at_ms)
    for (session, agent), agent_type in facts.agent_types.items():
        note_agent(db, session, agent, agent_type)
    for session, at_ms in facts.unmetered.items():
        note_unmetered(db, session, at_ms)
    for row in facts.pull_requests:
        db.execute(
            """INSERT INTO pull_requests VALUES (?1, ?3, ?2)
            ON CONFLICT (session, url) DO UPDATE SET at_ms = min(at_ms, ?2)""",
            row,
        )
    for reading in facts.allowances.values():
        note_allowance(db, app, reading)
    db.executemany("INSERT OR REPLACE INTO branches VALUES (?, ?, ?, ?)", facts.branches)
    db.executemany("INSERT OR IGNORE INTO prompts VALUES (?, ?)", facts.prompts)
    uses = [(key, *use) for key, use in facts.uses.items()]
    db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?, ?, ?)", uses)


def note_guarded(db: Db, session: str, app: str, *, proxied: bool = False) -> None:
    """From now on all of the session's spend counts toward limits, whatever its app."""
    changed = db.execute(
        """INSERT INTO sessions (id, app, guarded, proxied) VALUES (?1, ?2, 1, ?3)
        ON CONFLICT (id) DO UPDATE SET guarded = 1, proxied = proxied OR ?3,
            app = CASE app WHEN '' THEN ?2 ELSE app END
        WHERE NOT guarded OR ?3 > proxied""",
        (session, app, proxied),
    )
    if changed.rowcount:
        db.execute("UPDATE charges SET limited = 1 WHERE session = ? AND NOT limited", (session,))


def is_guarded(db: Db, session: str) -> bool:
    return bool(_field(db, session, "guarded"))


def is_proxied(db: Db, session: str) -> bool:
    return bool(_field(db, session, "proxied"))


def app(db: Db, session: str) -> str:
    return str(_field(db, session, "app") or "")


def _field(db: Db, session: str, column: str) -> Any:
    row = db.execute(f"SELECT {column} FROM sessions WHERE id = ?", (session,)).fetchone()
    return row and row[0]


def _note_latest(db: Db, session: str, column: str, at_ms: int) -> None:
    db.execute(
        f"""INSERT INTO sessions (id, {column}) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET {column} = max({column}, ?2)""",
        (session, at_ms),
    )


def note_allowance(db: Db, app: str, reading: AllowanceReading) -> None:
    db.execute(
        """INSERT INTO app_allowances VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT (app, window) DO UPDATE
        SET at_ms = ?3, used = ?4, minutes = ?5, resets_ms = ?6, plan = ?7 WHERE ?3 >= at_ms""",
        (app, *reading),
    )


def allowances(db: Db, app: str) -> list[AllowanceReading]:
    """The newest reading of each window, the shortest window first. It may have reset since."""
    rows = db.execute("SELECT * FROM app_allowances WHERE app = ? ORDER BY minutes", (app,))
    return [AllowanceReading(*row[1:]) for row in rows]


def project(db: Db, session: str) -> str:
    return str(_field(db, session, "project") or "")


def note_project(db: Db, session: str, path: str, at_ms: int) -> None:
    """A session belongs to the folder it started in, in whatever order its files are read."""
    before = project(db, session)
    changed = db.execute(
        """INSERT INTO sessions (id, project, project_ms) VALUES (?1, ?2, ?3)
        ON CONFLICT (id) DO UPDATE SET project = ?2, project_ms = ?3
        WHERE project_ms IS NULL OR ?3 < project_ms""",
        (session, path, at_ms),
    )
    if changed.rowcount and path != before:
        db.execute("UPDATE charges SET project = ? WHERE session = ?", (path, session))


def note_unmetered(db: Db, session: str, at_ms: int) -> None:
    _note_latest(db, session, "unmetered_ms", at_ms)


def unmetered_ms(db: Db, session: str) -> int:
    """When a response last came with no usage, or 0."""
    return int(_field(db, session, "unmetered_ms") or 0)


def note_birth(db: Db, session: str, at_ms: int) -> None:
    db.execute(
        """INSERT INTO sessions (id, born_ms) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET born_ms = coalesce(born_ms, ?2)""",
        (session, at_ms),
    )


def born_ms(db: Db, session: str) -> int:
    return int(_field(db, session, "born_ms") or 0)


def note_compaction(db: Db, session: str, at_ms: int) -> None:
    _note_latest(db, session, "compacted_ms", at_ms)


def compacted_ms(db: Db, session: str) -> int:
    return int(_field(db, session, "compacted_ms") or 0)


def note_root(db: Db, session: str, root: str) -> None:
    db.execute(
        """INSERT INTO sessions (id, root) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET root = ?2""",
        (session, root),
    )


def note_agent(db: Db, session: str, agent: str, agent_type: str) -> None:
    db.execute("INSERT OR REPLACE INTO agents VALUES (?, ?, ?)", (session, agent, agent_type))


def agent_types(db: Db, session: str) -> dict[str, str]:
    return dict(db.execute("SELECT id, type FROM agents WHERE session = ?", (session,)).fetchall())


def prompt_after(db: Db, session: str, at_ms: int) -> int | None:
    row = db.execute(
        "SELECT min(at_ms) FROM prompts WHERE session = ? AND at_ms > ?", (session, at_ms)
    ).fetchone()
    return int(row[0]) if row[0] else None


def last_prompt(db: Db, session: str) -> int:
    row = db.execute("SELECT max(at_ms) FROM prompts WHERE session = ?", (session,)).fetchone()
    return int(row[0] or 0)


def named(db: Db, prefix: str) -> list[str]:
    """Up to two sessions whose id starts with `prefix`: enough to tell if it is ambiguous."""
    rows = db.execute(
        "SELECT id FROM sessions WHERE substr(id, 1, length(?1)) = ?1 ORDER BY id LIMIT 2",
        (storable(prefix),),
    )
    return [session for (session,) in rows]


def newest(db: Db) -> str | None:
    """The session that spent last."""
    row = db.execute(
        """SELECT id, (SELECT max(at_ms) FROM charges WHERE session = id) AS last_ms
        FROM sessions WHERE last_ms IS NOT NULL ORDER BY last_ms DESC LIMIT 1"""
    ).fetchone()
    return str(row[0]) if row else None
