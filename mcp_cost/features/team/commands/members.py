"""`team init`, `members` and `remove`."""

from __future__ import annotations

import click

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.team.commands.common import database, url_option
from mcp_cost.text import printable


@click.command()
@click.option(
    "--member", "spenders", metavar="ROLE", multiple=True, help="A database role that may spend."
)
@click.option(
    "--reader", "readers", metavar="ROLE", multiple=True, help="One that may only read the views."
)
@url_option
def init(spenders: tuple[str, ...], readers: tuple[str, ...], url: str | None) -> None:
    """Create or upgrade the schema, and admit roles. It is safe to run again."""
    with database(Workspace(), url, as_owner=True) as connection:
        from mcp_cost.features.team import admin, roles

        admin.set_up(connection, spenders, readers)
        admitted = roles.admitted(connection)
    said = ["The database is ready."]
    for names, right in ((spenders, "spend"), (readers, "read the views")):
        if names:
            said.append(f"These roles may {right}: {printable(', '.join(names), 2000)}.")
    click.echo(" ".join(said))
    for role in admitted:
        if role.danger:
            click.echo(f"mcp-cost: {role.name!r} {role.danger}.", err=True)


@click.command()
@url_option
@json_option
def members(url: str | None, as_json: bool) -> None:
    """List the roles that are admitted, and the budgets that each may spend."""
    with database(Workspace(), url) as connection:
        from mcp_cost.features.team import roles, schema

        schema.require_upgraded(connection)
        listed = [(role, roles.budgets_of(connection, role)) for role in roles.admitted(connection)]
    if as_json:
        described = [
            {"role": role.name, "spends": role.spends, "budgets": budgets, "warning": role.danger}
            for role, budgets in listed
        ]
        print_json({"members": described})
        return
    for role, budgets in listed:
        right = f"may spend {', '.join(budgets) or 'no budget'}" if role.spends else "may only read"
        warning = f"; it {role.danger}" if role.danger else ""
        click.echo(printable(f"{role.name}: {right}{warning}", 4000))
    if not listed:
        click.echo("There is no member yet. `mcp-cost team init --member ROLE` admits one.")


@click.command()
@click.argument("names", metavar="ROLE...", nargs=-1, required=True)
@url_option
def remove(names: tuple[str, ...], url: str | None) -> None:
    """Remove members or readers. What they spent stays in the reports."""
    with database(Workspace(), url, as_owner=True) as connection:
        from mcp_cost.features.team import roles, schema

        schema.require_upgraded(connection)
        for name in dict.fromkeys(names):
            roles.remove(connection, name)
    click.echo(f"Removed {printable(', '.join(names), 2000)}.")
