"""Keep a usable store under the guard, whatever happens to the file."""

from __future__ import annotations

import os
import sqlite3

from mcp_cost.clock import MINUTE_MS
from mcp_cost.errors import UserError
from mcp_cost.ledger import db as store
from mcp_cost.ledger.db import Db

LOCK_WAIT_S = 4.5  # Inside the 6 seconds that the relay allows a worker.
RETRY_MS = MINUTE_MS


class Storage:
    """The ledger on disk or, while that cannot be used, an empty one in memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.trouble: str | None = None  # Why the ledger on disk is not in use.
        self._db: Db | None = None
        self._inode: int | None = None
        self._failed_ms = 0

    def get(self, now_ms: int) -> Db:
        if self.trouble and abs(now_ms - self._failed_ms) > RETRY_MS:
            self.try_again()
        elif not self.trouble and self._inode != self._inode_on_disk():
            self.close()  # Deleted or replaced: writes to the old file would go nowhere.
        if self._db is None:
            if self.trouble:
                self._db = store.in_memory()
            else:
                self._db = store.connect(self.path, now_ms, LOCK_WAIT_S)
                self._inode = self._inode_on_disk()
        return self._db

    def recover(self, error: Exception, now_ms: int, *, last_try: bool) -> None:
        """Set a damaged file aside. After any other failure, do without the file for a while."""
        still_ours = self._inode == self._inode_on_disk()
        self.close()
        if not last_try and not self.trouble and store.is_damage(error, self.path):
            try:
                if still_ours:  # Else another guard has replaced it already.
                    store.set_aside(self.path, now_ms)
                return
            except OSError:
                pass
        foreseen = isinstance(error, (sqlite3.Error, OSError, UserError))
        self.do_without(str(error).rstrip(".") if foreseen else "it holds nonsense", now_ms)

    def do_without(self, why: str, now_ms: int) -> None:
        self.close()
        self.trouble, self._failed_ms = why, now_ms

    def try_again(self) -> None:
        self.close()
        self.trouble = None

    def leave(self) -> None:
        if self._db is not None:
            store.leave(self._db, self.path)

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db = None

    def _inode_on_disk(self) -> int | None:
        try:
            return os.stat(self.path).st_ino
        except OSError:
            return None
