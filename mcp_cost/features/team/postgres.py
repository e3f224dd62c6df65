"""A team budget in PostgreSQL. The guard never imports this module."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from mcp_cost.errors import UserError
from mcp_cost.features.team import backend
from mcp_cost.features.team.backend import (
    EXCEEDED,
    FROZEN,
    GRANTED,
    MALFORMED,
    REFUSED,
    SCHEMA,
    UNREACHABLE,
    Expense,
    ServerAnswer,
    TeamBalance,
)
from mcp_cost.text import printable

Connection = psycopg.Connection[tuple[Any, ...]]

_CODES = {
    "NOT_FOUND": "the database has no such budget; check team.budget, or run `mcp-cost team set`",
    "NOT_ALLOWED": "its owner has not let this role spend it",
    FROZEN: "it is frozen",
    EXCEEDED: "too little is left",
}
_BAD_URL = "the URL cannot be read; write @, / and % in a password as %40, %2F and %25"
# PostgreSQL's and PgBouncer's words. In another language, a full server is taken to refuse.
_IS_FULL = (
    "too many (clients|connections)|connection slots are reserved|no more connections allowed"
)
# One message is one transaction, so the budget's lock is never held across the network, and a
# pooler cannot part the settings from the call. Under any stricter isolation, a reservation
# would not see those that it waited for.
_CALL = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '3s'; SET LOCAL statement_timeout = '4s'; SELECT mcp_cost.{}({})"""
_FOR_A_COMMAND = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '60s'; SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s'"""


class TurnedAwayError(psycopg.OperationalError):
    """The server is up, and will not have this connection. Its text quotes nothing."""


def connect(url: str) -> Connection:
    """A failed login has no code, only words in the server's language. So it is told from an
    outage by how far it got, and by whether the server takes connections at all."""
    for _ in range(2):  # The server may have come up between the first try and the ping.
        try:
            return psycopg.connect(
                url,
                connect_timeout=round(backend.DEADLINE_S),
                fallback_application_name="mcp-cost",
                client_encoding="utf8",
                autocommit=True,
                prepare_threshold=None,  # A connection pooler may not keep prepared statements.
            )
        except psycopg.OperationalError as error:
            if re.search(_IS_FULL, str(error)):
                raise psycopg.errors.TooManyConnections from None
            if error.pgconn and error.pgconn.used_password:
                advice = "the URL's role, password and database, and that a connection is free"
                raise TurnedAwayError(f"the database refused the login; check {advice}") from None
            if not (error.pgconn and _may_be_up(url)):  # With none, it timed out or has no address.
                raise
    advice = "the URL's options, its certificates, and the server's pg_hba.conf"
    raise TurnedAwayError(f"the database refused the connection; check {advice}")


def _may_be_up(url: str) -> bool:
    """The server is not verified here, so it is sent nothing of the real login."""
    given = conninfo_to_dict(url)
    if not re.fullmatch(r"[0-9]{0,5}(,[0-9]{0,5})*", str(given.get("port", ""))):
        raise psycopg.ProgrammingError
    place = {name: given[name] for name in ("host", "hostaddr", "port", "service") if name in given}
    nobody = dict.fromkeys(("user", "password", "dbname"), "mcp-cost-ping")
    probe = make_conninfo("", **place, **nobody, sslmode="prefer", connect_timeout=2)
    answer = psycopg.pq.PGconn.ping(probe.encode())
    return answer in (psycopg.pq.Ping.OK, psycopg.pq.Ping.NO_ATTEMPT)


@contextmanager
def transaction(url: str, *, as_owner: bool = False) -> Iterator[Connection]:
    """For a command. A failure becomes a message that holds no part of the URL."""
    try:
        with connect(url) as connection, connection.transaction():
            connection.execute(_FOR_A_COMMAND)
            yield connection
    except (psycopg.Error, UnicodeError) as error:
        outcome = explain(error)
        if as_owner and outcome.code == "FORBIDDEN":
            raise UserError(
                "This needs the role that owns the mcp_cost schema, or may create it. "
                "Give that role's URL with --url. Nothing was changed."
            ) from None
        raise UserError(f"The team's database cannot be used: {outcome.why}.") from None


def explain(error: Exception) -> ServerAnswer:
    """In our own words: libpq's messages quote parts of the URL, and so of a password."""
    state = getattr(error, "sqlstate", None) or ""
    if isinstance(error, TurnedAwayError):
        return ServerAnswer(REFUSED, "UNAUTHORIZED", str(error))
    if isinstance(error, (TimeoutError, psycopg.errors.ConnectionTimeout)):
        return ServerAnswer(UNREACHABLE, why=f"no answer in {backend.DEADLINE_S:g} seconds")
    if state in ("3F000", "42P01"):
        return ServerAnswer(REFUSED, "NOT_SET_UP", "the database needs `mcp-cost team init`")
    if state == "42883":  # A member who updates before the owner is not blocked for that.
        return ServerAnswer(
            UNREACHABLE, why="its owner has yet to upgrade it with `mcp-cost team init`"
        )
    if state == "42501":
        why = "this role lacks the right; members are added by `mcp-cost team init --member ROLE`"
        return ServerAnswer(REFUSED, "FORBIDDEN", why)
    # Read-only standby, conflict, no resources, lock, shutdown, disk.
    if state[:2] in ("25", "40", "53", "55", "57", "58"):
        return ServerAnswer(UNREACHABLE, why=f"the database cannot serve now, SQLSTATE {state}")
    if state and state[:2] != "08":  # PgBouncer gives 08P01 for all its faults.
        return ServerAnswer(REFUSED, "INVALID_REQUEST", f"the database refused, SQLSTATE {state}")
    if isinstance(error, psycopg.OperationalError):
        return ServerAnswer(UNREACHABLE, why="the connection failed")
    return ServerAnswer(REFUSED, "INVALID_REQUEST", _BAD_URL)


class Postgres:
    def __init__(self, url: str, budget: str) -> None:
        self._url, self.budget = url, budget
        self._connection: Connection | None = None

    def reserve(self, key: str, spend: Expense, ttl_ms: int) -> ServerAnswer:
        return self._ask("hold", "reserve", key, spend.amount, ttl_ms, spend.repository, SCHEMA)

    def commit(self, key: str, hold: str, spend: Expense) -> ServerAnswer:
        return self._charge(key, hold, spend, ends_hold=True)

    def release(self, key: str, hold: str) -> ServerAnswer:
        return self._ask("amount", "release", hold)

    def record(self, key: str, spend: Expense, hold: str = "") -> ServerAnswer:
        return self._charge(key, hold, spend, ends_hold=False)

    def balance(self) -> ServerAnswer:
        return self._ask("balances", "whole_balance", SCHEMA)

    def note(self, what: str, *about: object) -> ServerAnswer:
        return self._ask("", f"note_{'stop' if what == 'stop' else 'seen'}", *about)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def call(self, function: str, *arguments: object) -> Any:
        """The function's reply, or the answer for a failure. Its first argument is the budget."""
        # Taken, so that a call left hanging past its deadline keeps its connection to itself.
        idle, self._connection = self._connection, None
        values = (self.budget, *arguments)

        def work() -> tuple[Connection, Any]:
            connection = idle or connect(self._url)
            try:
                cursor = psycopg.ClientCursor(connection)
                cursor.execute(_CALL.format(function, ", ".join(["%s"] * len(values))), values)
                while cursor.nextset():
                    pass
                return connection, cursor.fetchall()[0][0]
            except BaseException:
                connection.close()
                raise

        try:
            self._connection, reply = backend.within(backend.DEADLINE_S, work)
        except (psycopg.Error, TimeoutError, UnicodeError) as error:
            return explain(error)
        return reply

    def _charge(self, key: str, hold: str, spend: Expense, *, ends_hold: bool) -> ServerAnswer:
        what = spend.project, json.dumps(spend.lines or {"": spend.amount})
        where = spend.repository, spend.branch
        return self._ask("amount", "charge", key, hold, *what, *where, ends_hold, SCHEMA)

    def _ask(self, expected: str, function: str, *arguments: object) -> ServerAnswer:
        reply = self.call(function, *arguments)
        try:
            return reply if isinstance(reply, ServerAnswer) else _outcome(reply, expected)
        except (LookupError, TypeError, ValueError, AttributeError):
            return ServerAnswer(REFUSED, MALFORMED, "the database's answer is malformed")


def _outcome(reply: dict[str, Any], expected: str) -> ServerAnswer:
    terms: dict[str, Any] | None = None
    if "role" in reply:
        terms = {name: printable(reply[name], 256) for name in ("role", "contact")}
        terms["posts_alerts"] = reply["posts_alerts"]
    if code := reply.get("refused"):
        why = _CODES.get(code, f"the database answered {printable(code)}")
        return ServerAnswer(REFUSED, code, why, terms=terms)
    if expected and reply[expected] is None:
        raise ValueError
    return ServerAnswer(
        GRANTED,
        code=FROZEN if reply.get("frozen") else "",
        hold=str(reply.get("hold", "")),
        amount=int(reply.get("amount", 0)),
        ttl_ms=int(reply["ttl_ms"]) if expected == "hold" else None,
        balances=list(map(TeamBalance.from_row, reply["balances"]))
        if "balances" in reply
        else None,
        terms=terms,
    )
