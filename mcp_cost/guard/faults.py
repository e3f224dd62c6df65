"""When something of our own breaks: keep a usable ledger, keep a note, and remember a yes."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress

from mcp_cost import files
from mcp_cost.clock import DAY_MS, MINUTE_MS
from mcp_cost.core import events
from mcp_cost.core.loops import fingerprint
from mcp_cost.errors import UserError
from mcp_cost.ledger import db as store
from mcp_cost.ledger.db import Db
from mcp_cost.paths import Paths
from mcp_cost.text import decode, printable

LOCK_WAIT_S = 4.5  # Inside the 6 seconds that the relay allows a worker.
RETRY_MS = MINUTE_MS
_NOTE = (
    "last-fault.txt"  # A file, since the ledger may be what is broken. hooks/run.sh writes it too.
)


class Storage:
    """The ledger. While it cannot be written: a copy that sessions share, or else an empty one."""

    def __init__(self, path: str, temporary: str) -> None:
        self.path = path
        self.trouble: str | None = None  # Why the ledger itself is not in use.
        self.is_blank = False  # Nothing is known of what it holds.
        self._spare = os.path.join(temporary, f"ledger-{fingerprint(path)}.db")
        self._db: Db | None = None
        self._inode: int | None = None
        self._failed_ms = 0

    def get(self, now_ms: int) -> Db:
        if self.trouble and abs(now_ms - self._failed_ms) > RETRY_MS:
            self.try_again()
        elif not self.is_blank and self._inode != self._inode_on_disk():
            self.close()  # Deleted or replaced: writes to the old file would go nowhere.
        if self._db is None and self.is_blank:
            self._db = store.in_memory()
        elif self._db is None:
            if self.trouble:
                self._copy()
            self._db = store.connect(self._in_use, now_ms, LOCK_WAIT_S)
            self._inode = self._inode_on_disk()
        return self._db

    def recover(self, error: Exception, now_ms: int, *, may_set_aside: bool) -> None:
        """Set a damaged file aside. After any other failure, do without the file for a while."""
        still_ours = self._inode == self._inode_on_disk()
        self.close()
        if may_set_aside and not self.trouble and store.is_damage(error, self.path):
            with suppress(OSError):
                if still_ours:  # Else another guard has replaced it already.
                    store.set_aside(self.path, now_ms)
                return
        foreseen = isinstance(error, (sqlite3.Error, OSError, UserError))
        why = str(error).rstrip(".") if foreseen else "it holds nonsense"
        # A copy will do if the ledger was only locked, read-only or full. Else it fails in turn.
        can_copy = foreseen and not self.trouble
        self.do_without(self.trouble or why, now_ms)
        self.is_blank = not can_copy

    def do_without(self, why: str, now_ms: int) -> None:
        self.close()
        self.trouble, self.is_blank, self._failed_ms = why, True, now_ms

    def try_again(self) -> None:
        self.close()
        self.trouble, self.is_blank = None, False

    def forget_copy(self) -> None:
        """Once the ledger has been written again. The apps' histories tell it what it missed."""
        if not self.trouble and os.path.exists(self._spare):
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    os.remove(self._spare + suffix)

    def leave(self) -> None:
        if self._db is not None:
            store.leave(self._db, self._in_use)

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db = None

    @property
    def _in_use(self) -> str:
        return self._spare if self.trouble else self.path

    def _copy(self) -> None:
        """As files, because a locked ledger or one on a read-only disk may not open at all."""
        import shutil  # Every hook would pay for it.

        _make_private(os.path.dirname(self._spare))
        if os.path.exists(self._spare):
            return
        draft = f"{self._spare}.{os.getpid()}"
        try:
            shutil.copyfile(self.path, draft)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{self.path}-wal", f"{draft}-wal")
            db = sqlite3.connect(draft)
            db.execute("PRAGMA wal_checkpoint")
            db.close()
            with suppress(FileExistsError):  # Another session has made one meanwhile.
                os.link(draft, self._spare)
        finally:
            with suppress(OSError):
                os.remove(draft)

    def _inode_on_disk(self) -> int | None:
        try:
            return os.stat(self._in_use).st_ino
        except OSError:
            return None


def temporary_folder(env: Mapping[str, str]) -> str:
    return os.path.join(env.get("TMPDIR") or env.get("TEMP") or "/tmp", f"mcp-cost-{_user()}")


def note(paths: Paths, text: str) -> None:
    with suppress(OSError):
        files.write_whole(paths.state(_NOTE), text.encode("utf-8", "replace"))


def recent(paths: Paths, now_ms: int) -> tuple[int, str] | None:
    """The last fault and how long ago it was, if that is within a day."""
    with suppress(OSError, UserError):
        ago_ms = max(0, now_ms - int(1000 * os.stat(paths.state(_NOTE)).st_mtime))
        text = decode(files.read_small(paths.state(_NOTE)) or b"", "replace").strip()
        return (ago_ms, printable(text, 400)) if ago_ms < DAY_MS else None
    return None


def was_agreed(folder: str, event: events.Event) -> bool:
    """With no dialog and no state, a stop is the question, and the user's next prompt is a yes.

    hooks/run.sh keeps the same two marks for when Python cannot start.
    """
    mark = os.path.join(folder, "".join(c for c in event.session if c.isalnum() or c in "-_"))
    with suppress(OSError):
        _make_private(folder)
        if isinstance(event, events.Prompt) and os.path.isdir(f"{mark}.asked"):
            os.makedirs(f"{mark}.agreed", exist_ok=True)
        if isinstance(event, (events.Spend, events.ToolResults)):
            os.makedirs(f"{mark}.asked", exist_ok=True)
    return os.path.isdir(f"{mark}.agreed")


def _make_private(folder: str) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    found = os.lstat(folder)
    if found.st_uid != _user() or (os.name == "posix" and found.st_mode & 0o077):
        raise PermissionError(f"{folder} is not ours alone")


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0
