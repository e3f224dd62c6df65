"""Set up, change and read the team's database. Changes need the role that owns the schema."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

import psycopg
from psycopg import sql

from mcp_cost.errors import UserError
from mcp_cost.features.team import postgres
from mcp_cost.features.team.backend import Balance
from mcp_cost.features.team.postgres import Connection

_SCHEMA = os.path.join(os.path.dirname(__file__), "schema.sql")


class Budget(NamedTuple):
    name: str
    frozen: bool
    timezone: str
    member_percent: float | None
    balances: list[Balance]


@contextmanager
def session(url: str, *, as_owner: bool = False) -> Iterator[Connection]:
    """One transaction, in which a failure becomes a message that holds no part of the URL."""
    try:
        with postgres.connect(url) as connection, connection.transaction():
            connection.execute("SET LOCAL statement_timeout = '60s'")
            yield connection
    except (psycopg.Error, UnicodeError) as error:
        outcome = postgres.explain(error)
        if as_owner and outcome.code == "FORBIDDEN":
            raise UserError(
                "This needs the role that owns the mcp_cost schema, or may create it. "
                "Give that role's URL with --url. Nothing was changed."
            ) from None
        raise UserError(f"The team's database cannot be used: {outcome.why}.") from None


def set_up(connection: Connection, members: Sequence[str]) -> None:
    with open(_SCHEMA, "rb") as file:
        connection.execute(file.read())
    for member in members:
        found = connection.execute(
            """SELECT pg_has_role(r.oid, n.nspowner, 'MEMBER') FROM pg_roles r, pg_namespace n
            WHERE r.rolname = %s AND n.nspname = 'mcp_cost'""",
            (member,),
        ).fetchone()
        if found is None:
            raise UserError(
                f"The database has no role {member[:70]!r}. Create it first, with CREATE ROLE. "
                "Nothing was changed."
            )
        if found[0]:
            raise UserError(
                f"{member!r} has the owner's rights, so it could raise a budget. Give members "
                "roles of their own. Nothing was changed."
            )
        # The database's default privileges may have given it rights on the new tables.
        for statement in (
            "REVOKE ALL ON ALL TABLES IN SCHEMA mcp_cost FROM {}",
            "GRANT USAGE ON SCHEMA mcp_cost TO {}",
        ):
            connection.execute(sql.SQL(statement).format(sql.Identifier(member)))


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


def freeze(connection: Connection, name: str, frozen: bool) -> None:
    budgets(connection, name)
    set_budget(connection, name, {"frozen": frozen})


def budgets(connection: Connection, name: str | None) -> list[Budget]:
    """The named budget, which must exist, or all of them."""
    rows = connection.execute("SELECT * FROM mcp_cost.overview(%s)", (name,)).fetchall()
    if name and not rows:
        raise UserError(f"There is no budget {name!r}. `mcp-cost team set` creates one.")
    return [
        Budget(
            found,
            frozen,
            zone,
            None if percent is None else float(percent),
            postgres.read_balances(balances),
        )
        for found, frozen, zone, percent, balances in rows
    ]


def report(
    connection: Connection, name: str, by: str, since: date | None, until: date | None
) -> list[tuple[str, int]]:
    budgets(connection, name)
    query = "SELECT * FROM mcp_cost.report(%s, %s, %s, %s)"
    rows = [(key, int(n)) for key, n in connection.execute(query, (name, by, since, until))]
    return sorted(rows) if by == "day" else rows
