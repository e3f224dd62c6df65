"""A team budget in PostgreSQL. The guard never imports this module."""

from __future__ import annotations

import json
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

_CODES = {
    "NOT_FOUND": "the database has no such budget; check team.budget, or run `mcp-cost team set`",
    "BUDGET_FROZEN": "it is frozen",
    "BUDGET_EXCEEDED": "too little is left",
}
_LOGIN = "the database refused the login; check the URL's role, password and database"
# libpq gives no code for a failed connection, only words.
_LOGIN_SIGNS = (
    *("authentication failed", "no password supplied", "pg_hba.conf", "does not exist"),
    *("not permitted to log in", "permission denied for database"),
)
_URL_SIGNS = ("invalid integer value", "invalid port", "invalid sslmode")
_BAD_URL = "the URL cannot be read; write @, / and % in a password as %40, %2F and %25"
_NETWORK_SIGNS = {
    "resolve host": "the host's name is unknown",
    "certificate": "the server's certificate is not trusted",
    "too many": "the database has too many connections",
    "Connection refused": "the connection was refused",
}


def connect(url: str) -> Connection:
    connection = psycopg.connect(
        url,
        connect_timeout=round(backend.DEADLINE_S),
        fallback_application_name="mcp-cost",
        client_encoding="utf8",
        autocommit=True,  # The budget's lock is then never held across the network.
        prepare_threshold=None,  # A connection pooler may not keep prepared statements.
    )
    # Under any stricter default, a reservation would not see those that it waited for.
    connection.execute("SET default_transaction_isolation = 'read committed'")
    return connection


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
    # Lost connection, read-only standby, conflict, no resources, lock, shutdown, disk.
    if state and state[:2] in ("08", "25", "40", "53", "55", "57", "58"):
        return Outcome(UNREACHABLE, why=f"the database cannot serve now, SQLSTATE {state}")
    if state:
        return Outcome(REFUSED, "INVALID_REQUEST", f"the database refused, SQLSTATE {state}")
    if not isinstance(error, psycopg.OperationalError) or any(s in text for s in _URL_SIGNS):
        return Outcome(REFUSED, "INVALID_REQUEST", _BAD_URL)
    if any(sign in text for sign in _LOGIN_SIGNS):
        return Outcome(REFUSED, "UNAUTHORIZED", _LOGIN)
    reasons = (why for sign, why in _NETWORK_SIGNS.items() if sign in text)
    return Outcome(UNREACHABLE, why=next(reasons, "the connection failed"))


class Postgres:
    def __init__(self, url: str, budget: str) -> None:
        self._url, self.budget = url, budget
        self._connection: Connection | None = None

    def reserve(self, key: str, amount: int, ttl_ms: int, tool: str = "") -> Outcome:
        return self._call("reserve(%s, %s, %s, %s)", "hold", key, amount, ttl_ms)

    def commit(self, key: str, hold: str | None, spend: Spend) -> Outcome:
        models = json.dumps(spend.models or {"": spend.amount})
        return self._call("charge(%s, %s, %s, %s, %s)", "amount", key, hold, spend.project, models)

    def release(self, key: str, hold: str) -> Outcome:
        return self._call("release(%s, %s)", "amount", hold)

    def record(self, key: str, spend: Spend) -> Outcome:
        return self.commit(key, None, spend)

    def balance(self) -> Outcome:
        return self._call("balance(%s)", "balances")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _call(self, function: str, expected: str, *arguments: object) -> Outcome:
        # Taken, so that a call left hanging past its deadline keeps its connection to itself.
        idle, self._connection = self._connection, None

        def work() -> tuple[Connection, Any]:
            connection = idle or connect(self._url)
            try:
                query = f"SELECT mcp_cost.{function}"
                return connection, connection.execute(query, (self.budget, *arguments)).fetchall()[
                    0
                ][0]
            except BaseException:
                connection.close()
                raise

        try:
            self._connection, reply = backend.within(backend.DEADLINE_S, work)
        except (psycopg.Error, TimeoutError, UnicodeError) as error:
            return explain(error)
        try:
            return _outcome(reply, expected)
        except (LookupError, TypeError, ValueError, AttributeError):
            return Outcome(REFUSED, MALFORMED, "the database's answer is malformed")


def read_balances(rows: list[dict[str, Any]]) -> list[Balance]:
    return [
        Balance(str(row["scope"]), *(int(row[name]) for name in Balance._fields[1:]))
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
