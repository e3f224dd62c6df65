"""Read OpenCode's databases, which it may be writing to. Each assistant message is one request."""

from __future__ import annotations

import glob
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from mcp_cost.apps.opencode import APP, BY_PLAN, FREE
from mcp_cost.core.payers import PLAN, UNKNOWN
from mcp_cost.core.usage import Usage, count
from mcp_cost.fields import object_in, object_of, text_of
from mcp_cost.ledger.history import Bookmark, Facts, History, Stamp, Stretch, as_title
from mcp_cost.money import microcents
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import provider_of

# Version 2 has the second of each, and may keep the first beside it.
_MESSAGES, _SESSIONS = ("message", "session_message"), ("session", "session_v2")
_ROWS_AT_ONCE = 2000
_MOST_UNFINISHED = 200  # Those of a killed process never finish.
_LOCK_WAIT_S = 0.5
_COLUMNS = "rowid, id, session_id, time_created, CAST(data AS BLOB)"
_KIND = {"message": "''", "session_message": "type"}


class Databases(History):
    app = APP.name
    leaves_out = "OpenCode's history leaves out requests for titles, and seldom says who paid."

    def folders(self) -> list[str]:
        data = Paths(self.env).absolute(self.env.get("XDG_DATA_HOME") or "~/.local/share")
        return [os.path.join(data, "opencode")]

    def find(self, folders: Iterable[str]) -> Iterator[str]:
        """Each release channel has its own, and a variable may name another."""
        for folder in folders:
            found = glob.glob(os.path.join(glob.escape(folder), "opencode*.db"))
            named = os.path.join(folder, self.env.get("OPENCODE_DB", ""))
            yield from sorted(filter(os.path.isfile, {*found, named}))

    def of_session(self, session: str, transcript: str) -> Iterable[str]:
        return self.files()

    def stamp(self, path: str) -> Stamp | None:
        """New rows go to the write-ahead log, and reach the file itself much later."""
        main, log = super().stamp(path), super().stamp(f"{path}-wal")
        if not (main and log and log.size):
            return main
        # Not its time of last change: opening it to read may set that.
        return Stamp(f"{main.version} {log.size}:{log.changed_ms}", main.size, log.changed_ms)

    def read(self, path: str, bookmark: Bookmark) -> Stretch | None:
        if not (stamp := self.stamp(path)):
            return None
        places, share = json.loads(bookmark.place or "{}"), 1.0
        try:
            with closing(_open(path)) as db:
                reader = _RowReader(db)
                for table in reader.tables(_MESSAGES):
                    places[table], done = reader.go_on(table, *places.get(table, (0, "", [])))
                    share = min(share, done)
        except sqlite3.Error as error:
            if "locked" in str(error):
                return None
            facts = Facts()
            facts.problems.append(f"Could not read {path}: {error}")
            return Stretch(path, Bookmark(stamp.version, stamp.size, bookmark.place), facts, 0)
        offset = int(stamp.size * share)
        reached = Bookmark(stamp.version if share == 1 else "", offset, json.dumps(places))
        return Stretch(path, reached, reader.facts, max(0, offset - bookmark.offset))

    def title(self, session: str, transcript: str) -> str:
        for path in self.files():
            with suppress(sqlite3.Error), closing(_open(path)) as db:
                if title := _RowReader(db).session(session).title:
                    return as_title(title)
        return ""

    def warnings(self) -> list[str]:
        found = []
        for path in self.files():
            try:
                with closing(_open(path)) as db:
                    for table in _RowReader(db).tables(_MESSAGES) or _MESSAGES:
                        db.execute(f"SELECT {_COLUMNS} FROM {table} LIMIT 1")
            except sqlite3.Error as error:
                found.append(f"{path} cannot be read: {error}")
        return found


def _open(path: str) -> sqlite3.Connection:
    """Read-only, and as it stands at one moment."""
    name = path.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    db = sqlite3.connect(f"file:{name}?mode=ro", _LOCK_WAIT_S, isolation_level=None, uri=True)
    db.text_factory = lambda data: data.decode("utf-8", "replace")
    db.execute("BEGIN")
    return db


class _SessionRow(NamedTuple):
    parent: str | None = None
    born_ms: int = 0
    folder: str = ""
    title: str = ""


class _RowReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self.facts = db, Facts()
        self._names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        self._sessions: dict[str, _SessionRow] = {}

    def tables(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._names]

    def session(self, name: str) -> _SessionRow:
        if name not in self._sessions:
            query = "SELECT parent_id, time_created, directory, title FROM {} WHERE id = ?"
            asked = (self.db.execute(query.format(one), (name,)) for one in self.tables(_SESSIONS))
            self._sessions[name] = _SessionRow(*next((row for rows in asked for row in rows), ()))
        return self._sessions[name]

    def go_on(
        self, table: str, last: int, last_id: str, unfinished: list[int]
    ) -> tuple[tuple[int, str, list[int]], float]:
        """Read new rows, and those that were still being answered. Gives the place that is then
        reached, and the share of the table that lies before it."""
        select, ask = f"SELECT {_COLUMNS}, {_KIND[table]} FROM {table} WHERE rowid", self.db.execute
        if ask(f"SELECT id FROM {table} WHERE rowid = ?", (last,)).fetchone() != (last_id,):
            last, last_id, unfinished = 0, "", []  # Once rows are deleted, their numbers recur.
        again = [row for number in unfinished for row in ask(f"{select} = ?", (number,))]
        unfinished = [row[0] for row in again if not self._take(table, *row[1:])]
        for row in ask(f"{select} > ? ORDER BY rowid LIMIT ?", (last, _ROWS_AT_ONCE)):
            last, last_id = row[:2]
            unfinished += [] if self._take(table, *row[1:]) else [last]
        (end,) = ask(f"SELECT max(rowid) FROM {table}").fetchone()
        return (last, last_id, unfinished[-_MOST_UNFINISHED:]), last / end if end else 1

    def _take(self, table: str, key: str, name: str, at_ms: int, data: bytes, kind: str) -> bool:
        """Returns whether the row is finished."""
        own, root = self.session(name), self._root(name)
        if at_ms < own.born_ms or (table != "message" and self._has_older_form(name, at_ms)):
            return True  # A fork copies its parent's rows under new ids, with their times.
        message, agent = object_in(data or b""), "" if root == name else name
        kind, facts = kind or text_of(message, "role"), self.facts
        if own.folder:
            facts.projects[root] = (self.session(root).born_ms, self.session(root).folder)
        if kind == "user" and not agent:
            facts.prompts.append((root, at_ms))
        if kind != "assistant" and "tokens" not in message:
            return True
        usage, named = read_tokens(object_of(message, "tokens")), object_of(message, "model")
        model = text_of(message, "modelID", 200) or text_of(named, "id", 200) or UNKNOWN
        is_done = "completed" in object_of(message, "time")
        if agent and (role := text_of(message, "agent", 200)):
            facts.agent_types[root, agent] = role
        if usage.prompt or usage.output:
            seller = text_of(named or message, "providerID")
            cost = message.get("cost")
            # It also writes 0 for a plan's models, and for those that it has no price for.
            if isinstance(cost, (int, float)) and 0 <= cost < 10**6 and (cost or seller in FREE):
                facts.stated_costs[key] = microcents(cost)
            facts.add_request(
                *(root, key, at_ms, model, usage),
                provider=provider_of(model) or UNKNOWN,
                payer=PLAN if seller.startswith(BY_PLAN) else UNKNOWN,
                agent=agent,
                final=is_done,
            )
        return is_done

    def _root(self, name: str) -> str:
        seen = {name}
        while (parent := self.session(name).parent) and parent not in seen:
            seen.add(name := parent)
        return name

    def _has_older_form(self, session: str, at_ms: int) -> bool:
        """Some versions write a message to both tables, and an upgrade copies it."""
        query = """SELECT time_updated FROM message WHERE session_id = ? AND time_created <= ?
            ORDER BY time_created DESC LIMIT 1"""
        before = "message" in self._names and self.db.execute(query, (session, at_ms)).fetchone()
        return bool(before and before[0] >= at_ms)


def read_tokens(tokens: dict[str, Any]) -> Usage:
    """No count includes another, but for older versions' output, as their total shows."""
    cache, reasoning = object_of(tokens, "cache"), count(tokens.get("reasoning"))
    given = (tokens.get("input"), tokens.get("output"), cache.get("read"), cache.get("write"))
    fresh, output, read, written = map(count, given)
    is_included = count(tokens.get("total")) == fresh + output + read + written
    return Usage(fresh, output if is_included else output + reasoning, read, written)


HISTORY = Databases
