"""What filled each context, as names and sizes, with its bookmarks; and `why`'s last results."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.ledger.history import Bookmark, Entry, Measured
from mcp_cost.text import storable

# The causes that a history can name. A tool's is `tool:NAME`, and an MCP server's `mcp:NAME`.
PROMPTS, OUTPUT, SUBAGENTS = "prompts", "output", "subagents"
REMINDERS, SUMMARIES, OTHER = "reminders", "summaries", "other"


def response_id(key: str) -> str:
    """The ledger adds to an id that a gateway gives to every response."""
    return key.partition(":")[0]


def bookmark(db: Db, path: str) -> Bookmark:
    row = db.execute("SELECT * FROM cause_files WHERE path = ?", (storable(path),)).fetchone()
    return Bookmark(*row[1:4]) if row else Bookmark()


def add(db: Db, stretches: Iterable[Measured]) -> None:
    """The sizes and the bookmark move together, so an interrupted pass resumes."""
    with Transaction(db):
        for stretch in stretches:
            path = storable(stretch.path)
            if stretch.began and stretch.began != bookmark(db, path).offset:
                continue  # Another process is reading the same file.
            db.execute(
                "DELETE FROM cause_sizes WHERE path = ? AND offset >= ?", (path, stretch.began)
            )
            db.execute(
                "INSERT INTO cause_sizes VALUES (?, ?, ?)", (path, stretch.began, stretch.entries)
            )
            db.execute(
                "INSERT OR REPLACE INTO cause_files VALUES (?, ?, ?, ?, ?)",
                (path, *stretch.bookmark, zlib.crc32(stretch.bookmark.place.encode())),
            )
            db.executemany(
                "INSERT OR IGNORE INTO cause_sessions VALUES (?, ?)",
                [(session, path) for session in stretch.sessions],
            )


def files(db: Db, session: str) -> list[str]:
    rows = db.execute("SELECT path FROM cause_sessions WHERE session = ? ORDER BY 1", (session,))
    return [path for (path,) in rows]


def loops(db: Db, session: str) -> list[list[Entry]]:
    """The responses of each loop in the session's files, in the order they were logged."""
    found: dict[tuple[str, str], list[Entry]] = {}
    rows = db.execute(
        """SELECT path, entries FROM cause_sessions JOIN cause_sizes USING (path)
        WHERE session = ? ORDER BY path, offset""",
        (session,),
    )
    for path, entries in rows:
        for loop, run in groupby(json.loads(entries), itemgetter(0)):
            found.setdefault((path, loop), []).extend(run)
    return list(found.values())


def progress(db: Db) -> dict[str, int]:
    """For each session, a number that changes whenever more of its files has been read."""
    rows = db.execute(
        """SELECT session, sum(offset + fingerprint)
        FROM cause_sessions JOIN cause_files USING (path) GROUP BY session"""
    )
    return dict(rows.fetchall())


def split(db: Db, session: str, stamp: str) -> str | None:
    query = "SELECT split FROM cause_splits WHERE session = ? AND stamp = ?"
    row = db.execute(query, (session, stamp)).fetchone()
    return row[0] if row else None


def keep_splits(db: Db, rows: Sequence[tuple[str, str, str]]) -> None:
    """Session, stamp and split. A few at a time, so that no guard waits for the lock."""
    for start in range(0, len(rows), 500):
        with Transaction(db):
            query = "INSERT OR REPLACE INTO cause_splits VALUES (?, ?, ?)"
            db.executemany(query, rows[start : start + 500])
