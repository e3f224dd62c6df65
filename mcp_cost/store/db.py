"""Open the ledger, bring its schema up to date, and take its write lock."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from typing import Any

from mcp_cost.errors import UserError

Db = sqlite3.Connection
MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
VERSION = 1  # Folder NNNN in MIGRATIONS takes a ledger from NNNN - 1 to NNNN.
LOCK_WAIT_S = 20.0


def connect(path: str, now_ms: int) -> Db:
    """Open the ledger, creating it if need be. A damaged one is set aside first."""
    try:
        return _open(path)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    return rebuild(path, now_ms)


def is_damage(error: BaseException) -> bool:
    """Whether the file is at fault, rather than the disk or a lock. 3.9 has no error codes."""
    signs = ("malformed", "not a database", "no such table", "no such column", "unsupported file")
    return isinstance(error, sqlite3.DatabaseError) and any(sign in str(error) for sign in signs)


def rebuild(path: str, now_ms: int) -> Db:
    """Move a damaged ledger aside, never deleting it, and start a new one."""
    aside = f"{path}.damaged-{now_ms}-{os.getpid()}"
    for suffix in ("-wal", "-shm", ""):
        if os.path.exists(path + suffix):
            os.replace(path + suffix, aside + suffix)
    db = _open(path)
    set_meta(db, "set_aside", {"path": aside, "at_ms": now_ms})
    return db


def check(db: Db) -> str:
    """SQLite's own verdict on the file: `ok`, or the first fault."""
    return str(db.execute("PRAGMA quick_check(1)").fetchone()[0])


class Transaction:
    """`with Transaction(db):` writes all or nothing. Inside another, it joins that one."""

    def __init__(self, db: Db, wait_s: float = LOCK_WAIT_S) -> None:
        self.db, self.wait_s, self.outermost = db, wait_s, False

    def __enter__(self) -> None:
        self.outermost = not self.db.in_transaction
        if self.outermost:
            # IMMEDIATE, or two gates could both see room for the same dollar.
            _when_free(self.db, "BEGIN IMMEDIATE", self.wait_s)

    def __exit__(self, failure: object, *_: object) -> None:
        if self.outermost:
            try:
                if not failure:
                    self.db.commit()
            finally:
                self.db.rollback()


def get_meta(db: Db, name: str, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


def set_meta(db: Db, name: str, value: Any) -> None:
    with Transaction(db):
        db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, json.dumps(value)))


def _open(path: str) -> Db:
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        # SQLite gives its side files the mode of this one. Not open(): closing any descriptor
        # of a database drops the locks that this process's other connections hold on it.
        draft = f"{path}.{os.urandom(4).hex()}.tmp"
        os.close(os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            os.link(draft, path)
        except OSError:
            pass  # Another process won, or the file system has no links and SQLite creates it.
        finally:
            os.unlink(draft)
    db = sqlite3.connect(path, timeout=2, isolation_level=None, cached_statements=256)
    try:
        found = _when_free(db, "PRAGMA user_version", LOCK_WAIT_S).fetchone()[0]
        if found > VERSION:
            raise UserError(
                f"{path} was written by a newer mcp-cost (format {found}; this one reads up to "
                f"{VERSION}). Update mcp-cost and restart Claude Code."
            )
        db.execute("PRAGMA synchronous = NORMAL")
        if found < VERSION:
            _migrate(db)
    except BaseException:
        db.close()
        raise
    return db


def _migrate(db: Db) -> None:
    _when_free(db, "PRAGMA journal_mode = WAL", LOCK_WAIT_S)
    with Transaction(db):
        found = db.execute("PRAGMA user_version").fetchone()[0]  # Again, now under the lock.
        for step in range(found + 1, VERSION + 1):
            folder = os.path.join(MIGRATIONS, f"{step:04}")
            for name in sorted(os.listdir(folder)):
                with open(os.path.join(folder, name), encoding="utf-8") as file:
                    statement = ""
                    # One at a time, because executescript would commit first.
                    for line in file:
                        statement += line
                        if sqlite3.complete_statement(statement):
                            db.execute(statement)
                            statement = ""
            db.execute(f"PRAGMA user_version = {step}")


def _when_free(db: Db, statement: str, wait_s: float) -> sqlite3.Cursor:
    """Poll for the lock briskly. SQLite's own back-off would starve a gate behind a scan."""
    deadline = time.monotonic() + wait_s
    db.execute("PRAGMA busy_timeout = 3")
    try:
        while True:
            try:
                return db.execute(statement)
            except sqlite3.OperationalError as error:
                if "locked" not in str(error):
                    raise
                if time.monotonic() > deadline:
                    raise UserError(
                        f"Another program has held the ledger for {wait_s:.0f} seconds."
                    ) from error
                time.sleep(0.001)
    finally:
        db.execute("PRAGMA busy_timeout = 2000")
