"""The database and the budget that a command is about."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from mcp_cost.cli.workspace import Workspace
from mcp_cost.controls import editing
from mcp_cost.errors import UserError
from mcp_cost.features.team import check_budget, check_url, routes
from mcp_cost.features.team.rounds import NO_DRIVER

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection

url_option = click.option("--url", help="The database, if not the one in your config.")
name_argument = click.argument("name", required=False)


@contextmanager
def database(here: Workspace, url: str | None, *, as_owner: bool = False) -> Iterator[Connection]:
    if as_owner and editing.inside_an_app(here.db, here.env):
        raise UserError(
            "Only a person changes a team's budget, in their own terminal. Nothing was changed."
        )
    here.warn_of_config_problems()
    if url:
        try:
            check_url(url)
        except UserError as error:
            raise UserError(f"--url: {error}") from None
    url = url.strip() if url else routes.postgres_url(here.settings, here.env)
    if not find_spec("psycopg"):
        raise UserError(f"{NO_DRIVER}.")
    from mcp_cost.features.team import admin

    with admin.session(url, as_owner=as_owner) as connection:
        yield connection


def budget(here: Workspace, name: str | None) -> str:
    if not name:
        return routes.postgres_budget(here.settings, here.env)
    try:
        check_budget(name)
    except UserError as error:
        raise UserError(f"NAME: {error}") from None
    return name
