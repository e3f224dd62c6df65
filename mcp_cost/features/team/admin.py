"""Set up and change the team's database. It takes the role that owns the schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mcp_cost.errors import UserError
from mcp_cost.features.team.backend import SCHEMA

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection

# Folder NNNN takes a database from NNNN - 1 to NNNN. A released one is never edited.
MIGRATIONS = Path(__file__).with_name("migrations")
TEAM, EACH_MEMBER, MEMBER, REPOSITORY = "team", "each member", "member", "repository"

# The schemas' own grants are the list of members, so it cannot differ from the truth.
_ADMITTED = """
    SELECT r.rolname, bool_or(n.nspname = 'mcp_cost')
    FROM pg_namespace n, aclexplode(n.nspacl) a JOIN pg_roles r ON r.oid = a.grantee
    WHERE n.nspname IN ('mcp_cost', 'mcp_cost_reports') AND a.privilege_type = 'USAGE'
        AND a.grantee <> n.nspowner
    GROUP BY 1 ORDER BY 1"""
# A role can take on any role that it belongs to, whether or not it inherits from it.
_WRITERS = """
    SELECT r.rolname FROM pg_roles r, pg_namespace n
    WHERE n.nspname = 'mcp_cost' AND pg_has_role(%(role)s, r.oid, 'MEMBER') AND (
        r.oid = n.nspowner
        OR has_schema_privilege(r.oid, n.oid, 'CREATE')
        OR r.rolname IN ('pg_write_server_files', 'pg_execute_server_program')
        -- Until PostgreSQL 16, such a role can join any other.
        OR r.rolcreaterole AND current_setting('server_version_num')::int < 160000
        OR EXISTS (
            SELECT FROM pg_class c WHERE c.relnamespace = n.oid AND c.relkind = 'r' AND (
                r.oid = c.relowner
                OR has_table_privilege(r.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER')
                OR has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE'))))
    ORDER BY r.rolname = %(role)s DESC, r.rolname"""
_READS_WEBHOOK = """
    SELECT FROM pg_roles r WHERE pg_has_role(%s, r.oid, 'MEMBER') AND has_column_privilege(r.oid, (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE (n.nspname, c.relname) = ('mcp_cost', 'budgets')), 'webhook', 'SELECT')"""


class Cap(NamedTuple):
    """Which limit is meant."""

    budget: str
    kind: str
    name: str  # A member's or a repository's.
    period: str


class Role(NamedTuple):
    name: str
    spends: bool  # Else it only reads the views.
    warning: str | None  # A right that it should not have.


def set_up(connection: Connection, members: Sequence[str], readers: Sequence[str] = ()) -> None:
    _upgrade(connection)
    for name, _ in connection.execute(_ADMITTED).fetchall():  # Schema 1 had no views to read.
        _run(connection, "GRANT USAGE ON SCHEMA mcp_cost_reports TO %I", name)
    for name in (*members, *readers):
        _admit(connection, name, spends=name in members)


def require_schema(connection: Connection) -> None:
    """Members cannot read the table of migrations, so it goes by the newest view."""
    query = (
        """SELECT FROM pg_views WHERE schemaname = 'mcp_cost_reports' AND viewname = 'members'"""
    )
    if not connection.execute(query).fetchall():
        raise UserError("The database needs `mcp-cost team init`, which its owner runs.")


def _upgrade(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('mcp_cost'))")
    # The functions run as their owner, who must own the new tables too, whoever upgrades.
    owner = "SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'mcp_cost'"
    for (name,) in connection.execute(owner).fetchall():
        _run(connection, "SET LOCAL ROLE %I", name)
    tables: dict[str, int] = dict(
        connection.execute(
            "SELECT relname, oid FROM pg_class WHERE relnamespace = to_regnamespace('mcp_cost')"
        ).fetchall()
    )
    found = 0  # Schema 1 left no mark. It is safe to apply again, so it counts as none.
    if "migrations" in tables:
        ((found,),) = connection.execute("SELECT max(version) FROM mcp_cost.migrations")
    if found > SCHEMA:
        raise UserError(
            f"The database was set up by a newer mcp-cost (schema {found}; this one knows up to "
            f"{SCHEMA}). Update mcp-cost. Nothing was changed."
        )
    for step in range(found + 1, SCHEMA + 1):
        for file in sorted((MIGRATIONS / f"{step:04}").glob("*.sql")):
            connection.execute(file.read_bytes())
    connection.execute(
        "INSERT INTO mcp_cost.migrations SELECT generate_series(%s::int, %s)", (found + 1, SCHEMA)
    )
    # The database may give rights on every new table. Grants on older ones are the owner's own.
    revoking = connection.execute(
        """SELECT DISTINCT format('REVOKE ALL ON mcp_cost.%%I FROM %%s', c.relname,
            CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'mcp_cost'::regnamespace AND a.grantee <> c.relowner
            AND c.oid <> ALL (%s::oid[])""",
        (list(tables.values()),),
    )
    for (statement,) in revoking.fetchall():
        connection.execute(statement)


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
        update = f"UPDATE mcp_cost.budgets SET {column} = %s WHERE name = %s"
        connection.execute(update, (value, name))


def set_cap(connection: Connection, cap: Cap, amount: int | None) -> None:
    if cap.kind in (TEAM, EACH_MEMBER):
        column = f"{'' if cap.kind == TEAM else 'member_'}{cap.period}_limit"
        set_budget(connection, cap.budget, {column: amount})
        return
    _delete(connection, "caps", cap)
    if amount is not None:
        connection.execute("INSERT INTO mcp_cost.caps VALUES (%s, %s, %s, %s, %s)", (*cap, amount))


def increase(connection: Connection, cap: Cap, amount: int | None, span_ms: int | None) -> None:
    """In place of any earlier one. With no span, it ends with the limit's period."""
    _delete(connection, "increases", cap)
    if amount is None:
        return
    span = None if span_ms is None else timedelta(milliseconds=span_ms)
    added = connection.execute(
        """INSERT INTO mcp_cost.increases
        SELECT %(budget)s, kind, name, period, %(amount)s,
            coalesce(mcp_cost.clock() + %(span)s::interval, resets_at)
        FROM mcp_cost.standing(%(budget)s, ARRAY[%(name)s], ARRAY[%(name)s])
        WHERE (kind, period) = (%(kind)s, %(period)s)""",
        {**cap._asdict(), "amount": amount, "span": span},
    )
    if not added.rowcount:
        raise UserError(
            f"That {cap.kind} has no limit for the {cap.period}, so there is nothing to "
            "increase. `mcp-cost team set` sets one. Nothing was changed."
        )


def _delete(connection: Connection, table: str, cap: Cap) -> None:
    where = "(budget, kind, name, period) = (%s, %s, %s, %s)"
    connection.execute(f"DELETE FROM mcp_cost.{table} WHERE {where}", cap)


def webhook_of(connection: Connection, budget: str) -> str | None:
    query = "SELECT webhook FROM mcp_cost.budgets WHERE name = %s"
    webhook: str | None = connection.execute(query, (budget,)).fetchall()[0][0]
    return webhook


def admitted(connection: Connection) -> list[Role]:
    def warning(name: str) -> str | None:
        reads = connection.execute(_READS_WEBHOOK, (name,)).fetchall()
        return _danger(connection, name) or (
            "can read the team's tables, and so any webhook's URL" if reads else None
        )

    found = connection.execute(_ADMITTED).fetchall()
    return [Role(name, spends, warning(name)) for name, spends in found]


def _admit(connection: Connection, name: str, *, spends: bool) -> None:
    require_roles(connection, name)
    if not _is_owner(connection, name):
        _run(connection, "REVOKE ALL ON ALL TABLES IN SCHEMA mcp_cost FROM %I", name)
    if danger := _danger(connection, name):
        raise UserError(
            f"{name!r} {danger}. Take that right away, or use a role of its own. "
            "Nothing was changed."
        )
    _run(connection, "GRANT USAGE ON SCHEMA mcp_cost_reports TO %I", name)
    if spends:
        _run(connection, "GRANT USAGE ON SCHEMA mcp_cost TO %I", name)


def remove(connection: Connection, name: str) -> None:
    """Its past spend stays."""
    require_roles(connection, name)
    if _is_owner(connection, name):
        raise UserError(f"{name!r} has the owner's rights, so it cannot be removed.")
    was_admitted = name in [role for role, _ in connection.execute(_ADMITTED)]
    _run(connection, "REVOKE ALL ON SCHEMA mcp_cost, mcp_cost_reports FROM %I", name)
    groups = connection.execute(
        """SELECT rolname FROM pg_roles WHERE pg_has_role(%(role)s, oid, 'MEMBER')
            AND has_schema_privilege(oid, 'mcp_cost', 'USAGE')
        ORDER BY rolname = %(role)s, rolname""",
        {"role": name},
    ).fetchall()
    if groups:
        group = "PUBLIC" if groups[0][0] == name else repr(groups[0][0])
        raise UserError(
            f"{name!r} could still spend, as it belongs to {group}. Take it out of that role, "
            "or that role out of the team. Nothing was changed."
        )
    if not was_admitted:
        raise UserError(f"{name!r} is not a member. `mcp-cost team members` lists them.")
    for statement in (
        """UPDATE mcp_cost.budgets SET only_roles = array_remove(only_roles, %(role)s),
            alert_senders = array_remove(alert_senders, %(role)s)""",
        "UPDATE mcp_cost.holds SET ended = true WHERE member = %(role)s AND NOT ended",
        "DELETE FROM mcp_cost.caps WHERE kind = 'member' AND name = %(role)s",
        "DELETE FROM mcp_cost.increases WHERE kind = 'member' AND name = %(role)s",
        "DELETE FROM mcp_cost.sightings WHERE member = %(role)s",
    ):
        connection.execute(statement, {"role": name})


def require_roles(connection: Connection, *names: str) -> None:
    for name in names:
        query = "SELECT FROM pg_roles WHERE rolname::text = %s"
        if not connection.execute(query, (name,)).fetchall():
            raise UserError(
                f"The database has no role {name[:70]!r}. Create it first, with CREATE ROLE. "
                "Nothing was changed."
            )


def _danger(connection: Connection, name: str) -> str | None:
    writers = [role for (role,) in connection.execute(_WRITERS, {"role": name})]
    if not writers:
        return None
    groups = [role for role in writers if role != name and not _is_owner(connection, name)]
    how = f"through the role {groups[0]!r}" if groups else "by its own rights"
    return f"can write to the team's tables {how}, so it could raise a budget"


def _is_owner(connection: Connection, name: str) -> bool:
    query = (
        "SELECT pg_has_role(%s, nspowner, 'MEMBER') FROM pg_namespace WHERE nspname = 'mcp_cost'"
    )
    return bool(connection.execute(query, (name,)).fetchall()[0][0])


def _run(connection: Connection, statement: str, role: str) -> None:
    """The database quotes the role's name."""
    ((quoted,),) = connection.execute("SELECT format(%s::text, %s::text)", (statement, role))
    connection.execute(quoted)
