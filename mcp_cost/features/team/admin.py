"""Set up and change the team's database. It takes the role that owns the schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import psycopg
from psycopg import sql

from mcp_cost.errors import UserError
from mcp_cost.features.team import postgres, roles, schema
from mcp_cost.features.team.postgres import Connection

# For the transaction alone, as a pooler gives the connection to someone else after it.
_SETTINGS = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '60s'; SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s'"""


class Limit(NamedTuple):
    """Which limit is meant."""

    budget: str
    kind: str  # team, member or repository
    name: str  # Empty for the team.
    period: str


@contextmanager
def session(url: str, *, as_owner: bool = False) -> Iterator[Connection]:
    """One transaction, in which a failure becomes a message that holds no part of the URL."""
    try:
        with postgres.connect(url) as connection, connection.transaction():
            connection.execute(_SETTINGS)
            yield connection
    except (psycopg.Error, UnicodeError) as error:
        outcome = postgres.explain(error)
        if as_owner and outcome.code == "FORBIDDEN":
            raise UserError(
                "This needs the role that owns the mcp_cost schema, or may create it. "
                "Give that role's URL with --url. Nothing was changed."
            ) from None
        raise UserError(f"The team's database cannot be used: {outcome.why}.") from None


def set_up(connection: Connection, members: Sequence[str], readers: Sequence[str] = ()) -> None:
    schema.upgrade(connection)
    roles.let_members_read(connection)
    for name in (*members, *readers):
        roles.admit(connection, name, spends=name in members)


def set_budget(connection: Connection, name: str, columns: Mapping[str, object]) -> None:
    """Create the budget if need be. Columns that are not given stay as they are."""
    if zone := columns.get("timezone"):
        known = connection.execute("SELECT 1 FROM pg_timezone_names WHERE name = %s", (zone,))
        if not known.fetchall():
            raise UserError(
                f"The database knows no time zone {str(zone)[:60]!r}. Use a name such as "
                "Europe/Berlin or UTC."
            )
    connection.execute("INSERT INTO mcp_cost.budgets VALUES (%s) ON CONFLICT DO NOTHING", (name,))
    for column, value in columns.items():
        update = sql.SQL("UPDATE mcp_cost.budgets SET {} = %s WHERE name = %s")
        connection.execute(update.format(sql.Identifier(column)), (value, name))


def set_limit(connection: Connection, limit: Limit, amount: int | None) -> None:
    if limit.kind == "team":
        set_budget(connection, limit.budget, {f"{limit.period}_limit": amount})
        return
    _remove(connection, "caps", limit)
    if amount is not None:
        connection.execute(
            "INSERT INTO mcp_cost.caps VALUES (%s, %s, %s, %s, %s)", (*limit, amount)
        )


def increase(connection: Connection, limit: Limit, amount: int | None, span_ms: int | None) -> None:
    """In place of any earlier one. With no span, it ends with the limit's period."""
    _remove(connection, "increases", limit)
    if amount is None:
        return
    span = None if span_ms is None else timedelta(milliseconds=span_ms)
    added = connection.execute(
        """INSERT INTO mcp_cost.increases
        SELECT %(budget)s, kind, name, period, %(amount)s,
            coalesce(mcp_cost.clock() + %(span)s::interval, resets_at)
        FROM mcp_cost.standing(%(budget)s, ARRAY[%(name)s], ARRAY[%(name)s])
        WHERE (kind, period) = (%(kind)s, %(period)s)""",
        {**limit._asdict(), "amount": amount, "span": span},
    )
    if not added.rowcount:
        raise UserError(
            f"That {limit.kind} has no limit for the {limit.period}, so there is nothing to "
            "increase. `mcp-cost team set` sets one. Nothing was changed."
        )


def webhook_of(connection: Connection, budget: str) -> str | None:
    query = "SELECT webhook FROM mcp_cost.budgets WHERE name = %s"
    webhook: str | None = connection.execute(query, (budget,)).fetchall()[0][0]
    return webhook


def _remove(connection: Connection, table: str, limit: Limit) -> None:
    delete = sql.SQL("DELETE FROM {} WHERE (budget, kind, name, period) = (%s, %s, %s, %s)")
    connection.execute(delete.format(sql.Identifier("mcp_cost", table)), limit)
