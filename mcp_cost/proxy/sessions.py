"""Put the proxy's requests to the guard, each under the session that made it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from mcp_cost import apps, clock, processes
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events, job, payers
from mcp_cost.core.events import Abilities, Event
from mcp_cost.core.wording import ON_ERROR
from mcp_cost.errors import UserError
from mcp_cost.guard import saving
from mcp_cost.guard.check import Answer, Check
from mcp_cost.guard.guard import Guard
from mcp_cost.ledger import guards, sessions
from mcp_cost.ledger.db import Db, Transaction, connect
from mcp_cost.paths import Paths
from mcp_cost.text import storable

NAME = "proxy"  # Of this way to the guard, and of the app of a caller that names none.
_IDLE_MS = 10_000


class Caller(NamedTuple):
    app: str
    session: str
    agent: str
    payer: str


class ProxySource(AppSource):
    def __init__(self, app: str) -> None:
        # One thread serves every caller, so it waits little: a request can be put again.
        can = Abilities(gates=True, remembers=True, holds=True, shortens=True, patience_s=0.2)
        super().__init__(app, NAME, can, os.getpid())

    def catch_up(self, check: Check, *, attaching: bool, on_disk: bool) -> None:
        if attaching:
            with Transaction(check.db):
                sessions.note_guarded(check.db, check.state.session, self.app, proxied=True)
        super().catch_up(check, attaching=attaching, on_disk=on_disk)

    def finish(self, check: Check) -> None:
        """It leaves no process behind to read a long history."""


class Sessions:
    """All but `caller` must be used from one thread, as SQLite's connections are."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.project = env, storable(os.getcwd())
        self.stops: dict[str, list[str] | None] = {}  # As in `Served.sessions`.
        self._unnamed = f"{NAME}-{env[job.VARIABLE]}"
        self._apps = [app for app in apps.every() if app.session_header]
        self._open: dict[str, Guard] = {}
        self._db: Db | None = None

    def caller(self, headers: Mapping[str, str]) -> Caller:
        payer = payers.PLAN if "oauth-" in headers.get("anthropic-beta", "") else payers.API
        for app in self._apps:
            if session := headers.get(app.session_header, "")[:200]:
                agent = headers.get(app.agent_header, "")[:200]
                return Caller(app.name, session, "" if agent == session else agent, payer)
        return Caller(NAME, self._unnamed, "", payer)

    def is_held_by_hooks(self, caller: Caller) -> bool:
        """Then they hold and book its requests, and also stop loops and tampering."""
        with suppress(sqlite3.Error, OSError, UserError):
            db = self._db = self._db or connect(Paths(self.env).ledger, clock.now_ms())
            holds = guards.holds(db, clock.now_ms())
            # One app gives a subagent's id in place of its session's.
            for session in {caller.session, *(hold.session for hold in holds)}:
                state = saving.loads(guards.state(db, session))
                if state and state.way != NAME and not state.ended:
                    names = {session, *(one.agent for one in state.tally.flights.values())}
                    if caller.session in names and processes.is_running(state.process):
                        return True
        return False

    def put(self, caller: Caller, event: events.Request | events.Response) -> tuple[Answer, str]:
        """The guard's answer, and the ticket of the session's request whose turn it now is."""
        now_ms, session = clock.now_ms(), caller.session
        self._end_the_idle(now_ms, but=session)
        if session not in self._open:
            self.stops.setdefault(session, None)
            self._open[session] = Guard(self.env, ProxySource(caller.app))
            self._handle(session, events.SessionStart(source="startup"), now_ms)
        event.agent, event.payer = caller.agent, caller.payer
        answer, state = self._handle(session, event, now_ms), self._open[session].state
        if isinstance(event, events.Request) and answer.refuse:
            stopped = state and state.step.stopped
            self.stop(caller, stopped.keys[0] if stopped else ON_ERROR, answer.refuse)
        return answer, (state and state.queue.first) or ""

    def stop(self, caller: Caller, key: str, text: str) -> None:
        """The first stands, unless it was only a cut."""
        earlier = self.stops.get(caller.session)
        if not earlier or earlier[0] == job.CUT:
            self.stops[caller.session] = [key, text]

    def close(self) -> None:
        for session in list(self._open):
            self._end(session, clock.now_ms())

    def _handle(self, session: str, event: Event, now_ms: int) -> Answer:
        event.session, event.project, event.cwd = session, self.project, self.project
        return self._open[session].handle(event, now_ms)

    def _end_the_idle(self, now_ms: int, but: str) -> None:
        """Nothing says that a caller has gone, and an open session keeps some of a team's money."""
        for session, guard in list(self._open.items()):
            state = guard.state
            busy = not state or state.tally.flights or state.queue.waiting
            if state and session != but and not busy and now_ms - state.seen_ms > _IDLE_MS:
                self._end(session, now_ms)

    def _end(self, session: str, now_ms: int) -> None:
        self._handle(session, events.SessionEnd(), now_ms)
        self._open.pop(session).close()
