"""A team budget in PostgreSQL. The guard never imports this module."""

from __future__ import annotations

import json
import re
from typing import Any

import psycopg

from mcp_cost.features.team import backend
from mcp_cost.features.team.backend import (
    GRANTED,
    MALFORMED,
    REFUSED,
    UNREACHABLE,
    Balance,
    Outcome,
    Spend,
)

Connection = psycopg.Connection[tuple[Any, ...]]
Call = tuple[Any, ...]  # A function's name, and its arguments after the budget.

_CODES = {
    "NOT_FOUND": "the database has no such budget; check team.budget, or run `mcp-cost team set`",
    "NOT_ALLOWED": "its owner has not let this role spend it",
    "BUDGET_FROZEN": "it is frozen",
    "BUDGET_EXCEEDED": "too little is left",
}
_LOGIN = "the database refused the login; check the URL's role, password and database"
_BAD_URL = "the URL cannot be read; write @, / and % in a password as %40, %2F and %25"
# libpq gives no code for a failed connection, only words: its own, the server's or PgBouncer's.
_LASTING = (
    (r"certificate|private key file", "UNAUTHORIZED", "a certificate is missing or not trusted"),
    (
        r"SSL (was |is )?required|channel binding|GSSAPI encryption required",
        "UNAUTHORIZED",
        "the URL and the server disagree on encryption; check sslmode",
    ),
    (
        r"authentication (method requirement .*)?failed|no password supplied|pg_hba\.conf"
        r"|does not exist|no such (database|user)|not permitted to log in|login rejected"
        r"|permission denied for database|is not currently accepting|not allowed",
        "UNAUTHORIZED",
        _LOGIN,
    ),
    (
        r"unsupported startup parameter|unrecognized configuration|invalid value for parameter",
        "INVALID_REQUEST",
        "the server refused one of the URL's options",
    ),
    (r"invalid (integer value|port|\w+ value)", "INVALID_REQUEST", _BAD_URL),
)
_PASSING = {
    "resolve host": "the host's name is unknown",
    "too many": "the database has too many connections",
    "Connection refused": "the connection was refused",
}
# One message is one transaction, so the budget's lock is never held across the network, and a
# pooler cannot part the settings from the call. Under any stricter isolation, a reservation
# would not see those that it waited for.
_CALL = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '3s'; SET LOCAL statement_timeout = '4s'; SELECT mcp_cost.{}({})"""


def connect(url: str) -> Connection:
    return psycopg.connect(
        url,
        connect_timeout=round(backend.DEADLINE_S),
        fallback_application_name="mcp-cost",
        client_encoding="utf8",
        autocommit=True,
        prepare_threshold=None,  # A connection pooler may not keep prepared statements.
    )


def is_upgraded(connection: Connection) -> bool:
    """Members may be updated before the owner has run `team init` again."""
    query = "SELECT FROM pg_tables WHERE schemaname = 'mcp_cost' AND tablename = 'migrations'"
    return bool(connection.execute(query).fetchall())


def explain(error: Exception) -> Outcome:
    """In our own words: libpq's messages quote parts of the URL, and so of a password."""
    state, text = getattr(error, "sqlstate", None), str(error)
    if isinstance(error, (TimeoutError, psycopg.errors.ConnectionTimeout)):
        return Outcome(UNREACHABLE, why=f"no answer in {backend.DEADLINE_S:g} seconds")
    if state in ("3F000", "42883", "42P01"):
        return Outcome(REFUSED, "NOT_SET_UP", "the database needs `mcp-cost team init`")
    if state == "42501":
        why = "this role lacks the right; members are added by `mcp-cost team init --member ROLE`"
        return Outcome(REFUSED, "FORBIDDEN", why)
    # Read-only standby, conflict, no resources, lock, shutdown, disk.
    if state and state[:2] in ("25", "40", "53", "55", "57", "58"):
        return Outcome(UNREACHABLE, why=f"the database cannot serve now, SQLSTATE {state}")
    if state and state[:2] != "08":  # PgBouncer gives 08P01 for all its faults.
        return Outcome(REFUSED, "INVALID_REQUEST", f"the database refused, SQLSTATE {state}")
    if not isinstance(error, psycopg.OperationalError):
        return Outcome(REFUSED, "INVALID_REQUEST", _BAD_URL)
    said = re.sub(r'"[^"]*"', '""', text)  # A host or a role may be called anything.
    for signs, code, why in _LASTING:
        if re.search(signs, said):
            return Outcome(REFUSED, code, why)
    reasons = (why for sign, why in _PASSING.items() if sign in text)
    return Outcome(UNREACHABLE, why=next(reasons, "the connection failed"))


class Postgres:
    def __init__(self, url: str, budget: str) -> None:
        self._url, self.budget = url, budget
        self._connection: Connection | None = None
        self._upgraded = False

    def reserve(
        self, key: str, amount: int, ttl_ms: int, tool: str = "", repository: str = ""
    ) -> Outcome:
        first = ("reserve", key, amount, ttl_ms)
        return self._ask("hold", (*first, repository), first)

    def commit(self, key: str, hold: str, spend: Spend) -> Outcome:
        return self._charge(key, hold, spend, ends_hold=True)

    def release(self, key: str, hold: str) -> Outcome:
        return self._ask("amount", ("release", hold), ("release", hold))

    def record(self, key: str, spend: Spend, hold: str = "") -> Outcome:
        return self._charge(key, hold, spend, ends_hold=False)

    def balance(self) -> Outcome:
        return self._ask("balances", ("whole_balance",), ("balance",))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def call(self, current: Call, first_version: Call | None = None) -> Any:
        """The function's reply, or the Outcome of a failure. None if the schema lacks it."""
        # Taken, so that a call left hanging past its deadline keeps its connection to itself.
        idle, self._connection = self._connection, None

        def work() -> tuple[Connection, Any]:
            connection = idle or connect(self._url)
            try:
                self._upgraded = self._upgraded or is_upgraded(connection)
                chosen = current if self._upgraded else first_version
                return connection, chosen and _execute(connection, self.budget, chosen)
            except BaseException:
                connection.close()
                raise

        try:
            self._connection, reply = backend.within(backend.DEADLINE_S, work)
        except (psycopg.Error, TimeoutError, UnicodeError) as error:
            return explain(error)
        return reply

    def _charge(self, key: str, hold: str, spend: Spend, *, ends_hold: bool) -> Outcome:
        what = spend.project, json.dumps(spend.models or {"": spend.amount})
        current = ("charge", key, hold, *what, spend.repository, spend.branch, ends_hold)
        return self._ask("amount", current, ("charge", key, hold if ends_hold else None, *what))

    def _ask(self, expected: str, current: Call, first_version: Call) -> Outcome:
        reply = self.call(current, first_version)
        try:
            return reply if isinstance(reply, Outcome) else _outcome(reply, expected)
        except (LookupError, TypeError, ValueError, AttributeError):
            return Outcome(REFUSED, MALFORMED, "the database's answer is malformed")


def _execute(connection: Connection, budget: str, call: Call) -> Any:
    function, *arguments = call
    cursor = psycopg.ClientCursor(connection)
    cursor.execute(_CALL.format(function, ", ".join(["%s"] * len(call))), (budget, *arguments))
    while cursor.nextset():
        pass
    return cursor.fetchall()[0][0]


def read_balances(rows: list[dict[str, Any]]) -> list[Balance]:
    return [
        Balance(
            scope=str(row["scope"]),
            remaining=int(row["remaining"]),
            limit=int(row["limit"]),
            spent=int(row["spent"]),
            held=int(row["held"]),
            resets_ms=int(row["resets_ms"]),
            repository=str(row.get("repository", "")),
        )
        for row in rows
    ]


def _outcome(reply: dict[str, Any], expected: str) -> Outcome:
    balances = read_balances(reply["balances"]) if "balances" in reply else None
    if code := reply.get("refused"):
        why = _CODES.get(code, f"the database answered {code}")
        return Outcome(REFUSED, code, why, balances=balances)
    if reply[expected] is None:
        raise ValueError
    return Outcome(
        GRANTED,
        code="BUDGET_FROZEN" if reply.get("frozen") else "",
        hold=str(reply.get("hold", "")),
        amount=int(reply.get("amount", 0)),
        ttl_ms=int(reply["ttl_ms"]) if expected == "hold" else None,
        balances=balances,
    )
