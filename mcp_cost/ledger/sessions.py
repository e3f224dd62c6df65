"""What transcripts say about sessions besides their charges, and how far each file was read."""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.apps.claude_code.history.transcripts import Bookmark
from mcp_cost.ledger.db import Db
from mcp_cost.text import storable


def project(db: Db, session: str) -> str:
    row = db.execute("SELECT project FROM sessions WHERE id = ?", (session,)).fetchone()
    return str(row[0]) if row else ""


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
    db.execute(
        """INSERT INTO sessions (id, unmetered_ms) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET unmetered_ms = max(unmetered_ms, ?2)""",
        (session, at_ms),
    )


def unmetered_ms(db: Db, session: str) -> int:
    """When a response last came with no usage, or 0."""
    row = db.execute("SELECT unmetered_ms FROM sessions WHERE id = ?", (session,)).fetchone()
    return int(row[0]) if row else 0


def note_birth(db: Db, session: str, at_ms: int) -> None:
    db.execute(
        """INSERT INTO sessions (id, born_ms) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET born_ms = coalesce(born_ms, ?2)""",
        (session, at_ms),
    )


def born_ms(db: Db, session: str) -> int:
    row = db.execute("SELECT born_ms FROM sessions WHERE id = ?", (session,)).fetchone()
    return int(row[0] or 0) if row else 0


def note_compaction(db: Db, session: str, at_ms: int) -> None:
    db.execute(
        """INSERT INTO sessions (id, compacted_ms) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET compacted_ms = max(compacted_ms, ?2)""",
        (session, at_ms),
    )


def compacted_ms(db: Db, session: str) -> int:
    row = db.execute("SELECT compacted_ms FROM sessions WHERE id = ?", (session,)).fetchone()
    return int(row[0]) if row else 0


def note_root(db: Db, session: str, root: str) -> None:
    db.execute(
        """INSERT INTO sessions (id, root) VALUES (?1, ?2)
        ON CONFLICT (id) DO UPDATE SET root = ?2""",
        (session, root),
    )


def note_agent(db: Db, session: str, agent: str, agent_type: str) -> None:
    db.execute("INSERT OR REPLACE INTO agents VALUES (?, ?, ?)", (session, agent, agent_type))


def add_prompts(db: Db, rows: Iterable[tuple[str, int]]) -> None:
    db.executemany("INSERT OR IGNORE INTO prompts VALUES (?, ?)", rows)


def prompt_after(db: Db, session: str, at_ms: int) -> int | None:
    row = db.execute(
        "SELECT min(at_ms) FROM prompts WHERE session = ? AND at_ms > ?", (session, at_ms)
    ).fetchone()
    return int(row[0]) if row[0] else None


def last_prompt(db: Db, session: str) -> int:
    row = db.execute("SELECT max(at_ms) FROM prompts WHERE session = ?", (session,)).fetchone()
    return int(row[0] or 0)


def add_uses(db: Db, rows: Iterable[tuple[str, str, str, int]]) -> None:
    db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?, ?, ?)", rows)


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


def bookmark(db: Db, path: str) -> Bookmark:
    row = db.execute("SELECT * FROM files WHERE path = ?", (storable(path),)).fetchone()
    return Bookmark(*row[1:]) if row else Bookmark()


def set_bookmark(db: Db, path: str, reached: Bookmark) -> None:
    db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", (storable(path), *reached))
