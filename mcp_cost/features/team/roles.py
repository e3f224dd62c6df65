"""Who is admitted. The schemas' own grants are the list, so it cannot differ from the truth."""

from __future__ import annotations

from typing import NamedTuple

from psycopg import sql

from mcp_cost.errors import UserError
from mcp_cost.features.team.postgres import Connection

_ADMITTED = """
    SELECT r.rolname, bool_or(n.nspname = 'mcp_cost')
    FROM pg_namespace n, aclexplode(n.nspacl) a JOIN pg_roles r ON r.oid = a.grantee
    WHERE n.nspname IN ('mcp_cost', 'mcp_cost_reports') AND a.privilege_type = 'USAGE'
        AND a.grantee <> n.nspowner
    GROUP BY 1 ORDER BY 1"""
# A role can take on any role that it belongs to, whether or not it inherits from it.
_WRITER = """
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


class Role(NamedTuple):
    name: str
    spends: bool  # Else it only reads the views.
    danger: str | None  # Why it could raise a budget or erase spend.


def admitted(connection: Connection) -> list[Role]:
    found = connection.execute(_ADMITTED).fetchall()
    return [Role(name, spends, _danger(connection, name)) for name, spends in found]


def budgets_of(connection: Connection, role: Role) -> list[str]:
    query = """SELECT budget FROM mcp_cost_reports.budgets WHERE only_roles IS NULL OR EXISTS (
        SELECT FROM pg_roles WHERE rolname = ANY (only_roles) AND pg_has_role(%s, oid, 'MEMBER'))
        ORDER BY 1"""
    return [name for (name,) in connection.execute(query, (role.name,))] if role.spends else []


def admit(connection: Connection, name: str, *, spends: bool) -> None:
    require(connection, name)
    if not _is_owner(connection, name):
        _for_role(connection, "REVOKE ALL ON ALL TABLES IN SCHEMA mcp_cost FROM {}", name)
    if danger := _danger(connection, name):
        raise UserError(
            f"{name!r} {danger}. Take that right away, or use a role of its own. "
            "Nothing was changed."
        )
    _for_role(connection, "GRANT USAGE ON SCHEMA mcp_cost_reports TO {}", name)
    if spends:
        _for_role(connection, "GRANT USAGE ON SCHEMA mcp_cost TO {}", name)


def let_members_read(connection: Connection) -> None:
    """Those admitted before there were views, too."""
    for name, _ in connection.execute(_ADMITTED).fetchall():
        _for_role(connection, "GRANT USAGE ON SCHEMA mcp_cost_reports TO {}", name)


def remove(connection: Connection, name: str) -> None:
    """Its past spend stays."""
    require(connection, name)
    if _is_owner(connection, name):
        raise UserError(f"{name!r} has the owner's rights, so it cannot be removed.")
    was_admitted = name in [role for role, _ in connection.execute(_ADMITTED)]
    _for_role(connection, "REVOKE ALL ON SCHEMA mcp_cost, mcp_cost_reports FROM {}", name)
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
        """UPDATE mcp_cost.budgets SET only_roles = array_remove(only_roles, %(role)s)
        WHERE %(role)s = ANY (only_roles)""",
        "UPDATE mcp_cost.holds SET ended = true WHERE member = %(role)s AND NOT ended",
        "DELETE FROM mcp_cost.caps WHERE kind = 'member' AND name = %(role)s",
        "DELETE FROM mcp_cost.increases WHERE kind = 'member' AND name = %(role)s",
    ):
        connection.execute(statement, {"role": name})


def require(connection: Connection, name: str) -> None:
    if not connection.execute("SELECT FROM pg_roles WHERE rolname::text = %s", (name,)).fetchall():
        raise UserError(
            f"The database has no role {name[:70]!r}. Create it first, with CREATE ROLE. "
            "Nothing was changed."
        )


def _danger(connection: Connection, name: str) -> str | None:
    writers = [role for (role,) in connection.execute(_WRITER, {"role": name})]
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


def _for_role(connection: Connection, statement: str, name: str) -> None:
    connection.execute(sql.SQL(statement).format(sql.Identifier(name)))
