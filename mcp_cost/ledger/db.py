"""Open the ledger, bring its schema up to date, and take its write lock."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from typing import Any

from mcp_cost.errors import UserError
from mcp_cost.files import stamp

MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
VERSION = 3  # Folder NNNN in MIGRATIONS takes a ledger from NNNN - 1 to NNNN.
LOCK_WAIT_S = 20.0
_SHORT_LOG_BYTES = 2**19


class Db(sqlite3.Connection):
    lock_wait_s = LOCK_WAIT_S


def connect(path: str, now_ms: int, lock_wait_s: float = LOCK_WAIT_S) -> Db:
    """Open the ledger, creating it if need be. A damaged one is set aside first."""
    try:
        return _open(path, lock_wait_s)
    except sqlite3.DatabaseError as error:
        if not is_damage(error, path):
            raise
    set_aside(path, now_ms)
    return _open(path, lock_wait_s)


def in_memory() -> Db:
    """An empty ledger that needs no disk."""
    db = sqlite3.connect(":memory:", isolation_level=None, factory=Db)
    _migrate(db)
    return db


def is_damage(error: BaseException, path: str) -> bool:
    """Whether the file is at fault, rather than the disk, a lock or our own query."""
    text = str(error) if isinstance(error, sqlite3.DatabaseError) else ""  # 3.9 has no error codes.
    if any(sign in text for sign in ("no such table", "no such column", "has no column")):
        db = sqlite3.connect(path)
        try:
            return not _has_our_tables(db)
        finally:
            db.close()
    return any(sign in text for sign in ("malformed", "not a database", "unsupported file"))


def set_aside(path: str, now_ms: int) -> None:
    """Move a damaged ledger out of the way, never deleting it."""
    aside = f"{path}.damaged-{now_ms}-{os.getpid()}"
    for suffix in ("-wal", "-shm", ""):
        try:
            os.replace(path + suffix, aside + suffix)
        except FileNotFoundError:
            continue


def tune_for_bulk(db: Db) -> None:
    """Each write touches pages all over the index of keys. Keep them, and seldom copy them back."""
    db.execute("PRAGMA cache_size = -24000")
    db.execute("PRAGMA temp_store = MEMORY")  # For each statement's own journal.
    db.execute("PRAGMA wal_autocheckpoint = 2500")
    db.execute(f"PRAGMA journal_size_limit = {2**22}")
    if not db.execute("SELECT 1 FROM charges").fetchone():
        # With nothing to lose yet: a power cut at worst means reading the histories again.
        db.execute("PRAGMA synchronous = OFF")


def leave(db: Db, path: str) -> None:
    """For a process about to `os._exit`. The last to close a ledger syncs the disk four times to
    fold its log in, so a short log is left for the next process, as after a crash."""
    if (stamp(f"{path}-wal") or (0, 0))[1] > _SHORT_LOG_BYTES:
        db.close()


def kept_aside(path: str) -> list[str]:
    """The damaged ledgers beside this one, oldest first."""
    folder, name = os.path.split(path)
    found = [n for n in os.listdir(folder) if n.startswith(f"{name}.damaged-") and n[-1].isdigit()]
    return [os.path.join(folder, n) for n in sorted(found)]


def is_sound(db: Db, path: str) -> bool:
    """Whether SQLite finds no fault in the file, and none of our tables has gone."""
    try:
        return _has_our_tables(db) and db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok"
    except sqlite3.DatabaseError as error:
        if is_damage(error, path):
            return False
        raise


def _has_our_tables(db: sqlite3.Connection) -> bool:
    listing = "SELECT t.name, c.name FROM sqlite_master t LEFT JOIN pragma_table_info(t.name) c"
    return set(db.execute(listing)) >= set(in_memory().execute(listing))


def is_on_disk(db: Db) -> bool:
    return bool(db.execute("PRAGMA database_list").fetchone()[2])


class Transaction:
    """`with Transaction(db):` writes all or nothing. Inside another, it joins that one."""

    def __init__(self, db: Db) -> None:
        self.db, self.outermost = db, False

    def __enter__(self) -> None:
        self.outermost = not self.db.in_transaction
        if self.outermost:
            # IMMEDIATE, or two guards could both see room for the same dollar.
            _when_free(self.db, "BEGIN IMMEDIATE")

    def __exit__(self, failure: object, *_: object) -> None:
        if self.outermost:
            try:
                if not failure:
                    self.db.commit()
            finally:
                self.db.rollback()


class Snapshot:
    """`with Snapshot(db):` reads one state of the ledger while sessions write to it.

    It blocks nobody, and is quicker than many queries that each begin and end a read of their own.
    """

    def __init__(self, db: Db) -> None:
        self.db = db

    def __enter__(self) -> None:
        self.db.execute("SAVEPOINT snapshot")

    def __exit__(self, *_: object) -> None:
        self.db.execute("RELEASE snapshot")


def get_meta(db: Db, name: str, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


def set_meta(db: Db, name: str, value: Any) -> None:
    with Transaction(db):
        db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, json.dumps(value)))


def _open(path: str, lock_wait_s: float) -> Db:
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
    db = sqlite3.connect(path, timeout=2, isolation_level=None, factory=Db)
    db.lock_wait_s = lock_wait_s
    try:
        found = _when_free(db, "PRAGMA user_version").fetchone()[0]
        if found > VERSION:
            raise UserError(
                f"{path} was written by a newer mcp-cost (format {found}; this one reads up to "
                f"{VERSION}). Update mcp-cost and start the session again."
            )
        db.execute("PRAGMA synchronous = NORMAL")
        if found < VERSION:
            _migrate(db)
    except BaseException:
        db.close()
        raise
    return db


def _format(db: Db) -> int:
    """Format 2 is written as `application_id`, and every other as `user_version`."""
    fields = ("user_version", "application_id")
    return max(int(db.execute(f"PRAGMA {field}").fetchone()[0]) for field in fields)


def _migrate(db: Db) -> None:
    _when_free(db, "PRAGMA journal_mode = WAL")
    with Transaction(db):
        for step in range(_format(db) + 1, VERSION + 1):  # Read again, now under the lock.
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


def _when_free(db: Db, statement: str) -> sqlite3.Cursor:
    """Poll for the lock briskly. SQLite's own back-off would starve a guard behind a scan."""
    began = time.monotonic()
    db.execute("PRAGMA busy_timeout = 3")
    try:
        while True:
            try:
                return db.execute(statement)
            except sqlite3.OperationalError as error:
                if "locked" not in str(error):
                    raise
                waited_s = time.monotonic() - began
                if waited_s > db.lock_wait_s:
                    text = f"Others have kept the ledger locked for {db.lock_wait_s:g} seconds."
                    raise UserError(text) from error
                # In a crowd all ease off, and then look the more often the longer they have waited.
                ease_s = 0.1 - 0.06 * waited_s if waited_s > 0.15 else 0
                time.sleep(max(0.001, ease_s))
    finally:
        db.execute("PRAGMA busy_timeout = 2000")
