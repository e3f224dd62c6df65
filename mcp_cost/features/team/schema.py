"""Create the team's schema, or bring it up to date."""

from __future__ import annotations

from pathlib import Path

from psycopg import sql

from mcp_cost.errors import UserError
from mcp_cost.features.team.postgres import Connection, is_upgraded

# Folder NNNN takes a database from NNNN - 1 to NNNN. A released one is never edited.
MIGRATIONS = Path(__file__).with_name("migrations")
VERSION = 2
_TABLES = "SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace('mcp_cost')"


def upgrade(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('mcp_cost'))")
    _act_as_owner(connection)
    found = _version(connection)
    if found > VERSION:
        raise UserError(
            f"The database was set up by a newer mcp-cost (schema {found}; this one knows up to "
            f"{VERSION}). Update mcp-cost. Nothing was changed."
        )
    existing = [oid for (oid,) in connection.execute(_TABLES)]
    for step in range(found + 1, VERSION + 1):
        for file in sorted((MIGRATIONS / f"{step:04}").glob("*.sql")):
            connection.execute(file.read_bytes())
    connection.execute(
        "INSERT INTO mcp_cost.migrations SELECT generate_series(%s::int, %s)", (found + 1, VERSION)
    )
    _undo_default_privileges(connection, existing)


def require_upgraded(connection: Connection) -> None:
    if not is_upgraded(connection):
        raise UserError("For this, the database's owner must first run `mcp-cost team init`.")


def _version(connection: Connection) -> int:
    """The first version left no mark. It is safe to apply again, so it counts as none."""
    if not is_upgraded(connection):
        return 0
    return int(connection.execute("SELECT max(version) FROM mcp_cost.migrations").fetchall()[0][0])


def _act_as_owner(connection: Connection) -> None:
    """The functions run as their owner, who must own the new tables too, whoever upgrades."""
    owner = "SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'mcp_cost'"
    for (name,) in connection.execute(owner).fetchall():
        connection.execute(sql.SQL("SET LOCAL ROLE {}").format(sql.Identifier(name)))


def _undo_default_privileges(connection: Connection, existing: list[int]) -> None:
    """The database may give rights on every new table. Grants on older ones are the owner's own."""
    granted = connection.execute(
        """SELECT DISTINCT c.relname, r.rolname
        FROM pg_class c, aclexplode(c.relacl) a LEFT JOIN pg_roles r ON r.oid = a.grantee
        WHERE c.relnamespace = 'mcp_cost'::regnamespace AND a.grantee <> c.relowner
            AND c.oid <> ALL (%s::oid[])""",
        (existing,),
    )
    for table, role in granted.fetchall():
        grantee = sql.Identifier(role) if role else sql.SQL("PUBLIC")
        revoke = sql.SQL("REVOKE ALL ON {} FROM {}")
        connection.execute(revoke.format(sql.Identifier("mcp_cost", table), grantee))
