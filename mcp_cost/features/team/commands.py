"""`team`: set up, change and read a team's budget."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.errors import UserError
from mcp_cost.features.team import (
    check_budget,
    check_url,
    courier,
    link,
    outbox,
    routes,
    standing,
    words,
)
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import UNREACHABLE, Outcome
from mcp_cost.features.team.routes import Route
from mcp_cost.guard import controls
from mcp_cost.money import dollars, microcents, parse_amount, show_usd
from mcp_cost.text import printable

if TYPE_CHECKING:
    from mcp_cost.features.team.admin import Budget
    from mcp_cost.features.team.postgres import Connection

NO_DRIVER = "psycopg is not installed; install mcp-cost with its `team` extra"

url_option = click.option("--url", help="The database, if not the one in your config.")
name_argument = click.argument("name", required=False)
_DAY = click.DateTime(["%Y-%m-%d"])


@click.group()
def team() -> None:
    """Share one budget across machines."""


@team.command()
@click.option(
    "--member", "members", metavar="ROLE", multiple=True, help="A database role that may spend."
)
@url_option
def init(members: tuple[str, ...], url: str | None) -> None:
    """Create the schema and admit members. It is safe to run again."""
    with _database(Workspace(), url, as_owner=True) as connection:
        from mcp_cost.features.team import admin

        admin.set_up(connection, members)
    admitted = f" These roles may spend: {printable(', '.join(members), 2000)}." if members else ""
    click.echo(f"The database is ready.{admitted}")


@team.command("set")
@click.argument("name")
@click.option("--day-usd", metavar="N", help="Dollars a day, or off.")
@click.option("--week-usd", metavar="N", help="Dollars a week, from Monday, or off.")
@click.option("--month-usd", metavar="N", help="Dollars a month, or off.")
@click.option("--member-percent", metavar="N", help="One member's share of each limit, or off.")
@click.option("--timezone", metavar="ZONE", help="Where periods are cut. UTC at first.")
@url_option
def set_budget(
    name: str, member_percent: str | None, timezone: str | None, url: str | None, **usd: str | None
) -> None:
    """Create a budget, or change its limits."""
    here = Workspace()
    columns: dict[str, object] = {"timezone": timezone.strip()} if timezone else {}
    for option, text in usd.items():
        if text is not None:
            amount = _amount(text)
            columns[option.replace("usd", "limit")] = None if amount is None else microcents(amount)
    if member_percent is not None:
        columns["member_percent"] = percent = _amount(member_percent.strip().removesuffix("%"))
        if percent is not None and percent > 100:
            raise UserError("--member-percent is a share from 0 to 100.")
    if not columns:
        raise UserError("Give a limit, such as --month-usd 500.")
    name = _budget(here, name)
    with _database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin

        admin.set_budget(connection, name, columns)
        changed = admin.budgets(connection, name)[0]
    click.echo(_render(changed, here.now_ms))


@team.command()
@name_argument
@url_option
def freeze(name: str | None, url: str | None) -> None:
    """Grant no more of a budget. Spend is still recorded."""
    name = _freeze(name, url, frozen=True)
    click.echo(f"{name} is frozen. Running sessions stop when they next renew their slice.")


@team.command()
@name_argument
@url_option
def unfreeze(name: str | None, url: str | None) -> None:
    """End a freeze."""
    click.echo(f"{_freeze(name, url, frozen=False)} is no longer frozen.")


@team.command()
@name_argument
@url_option
@json_option
def status(name: str | None, url: str | None, as_json: bool) -> None:
    """Show each budget's standing, from the database."""
    here = Workspace()
    with _database(here, url) as connection:
        from mcp_cost.features.team import admin

        budgets = admin.budgets(connection, name and _budget(here, name))
    if as_json:
        print_json({"budgets": [_describe(budget) for budget in budgets]})
    else:
        shown = [_render(budget, here.now_ms) for budget in budgets]
        click.echo("\n".join(shown) or "There is no budget yet. `mcp-cost team set` creates one.")


@team.command()
@name_argument
@click.option(
    "--by",
    type=click.Choice(["member", "project", "model", "day"]),
    default="member",
    show_default=True,
)
@click.option("--since", type=_DAY, metavar="DATE", help="The first day, in the budget's zone.")
@click.option("--until", type=_DAY, metavar="DATE", help="The last day.")
@url_option
@json_option
def report(
    name: str | None,
    by: str,
    since: datetime | None,
    until: datetime | None,
    url: str | None,
    as_json: bool,
) -> None:
    """Show who spent a budget, and on what."""
    here = Workspace()
    name = _budget(here, name)
    if since and until and since > until:
        raise UserError("--since is after --until.")
    with _database(here, url) as connection:
        from mcp_cost.features.team import admin

        days = (since.date() if since else None, until.date() if until else None)
        spent = admin.report(connection, name, by, *days)
    total = sum(amount for _, amount in spent)
    if as_json:
        listed = [{"key": key, "usd": dollars(amount)} for key, amount in spent]
        print_json({"budget": name, "by": by, "rows": listed, "totals": {"usd": dollars(total)}})
        return
    blank = "(unitemised)" if by == "model" else "(none)"
    table = [(printable(key, 60) or blank, show_usd(amount)) for key, amount in spent]
    table = [(by.capitalize(), "Spent"), *table, ("Total", show_usd(total))]
    left, right = (max(len(row[column]) for row in table) for column in (0, 1))
    click.echo("\n".join(f"{key:{left}}  {amount:>{right}}" for key, amount in table))


@team.command()
@json_option
def sync(as_json: bool) -> None:
    """Send this machine's unsent charges now; exit 1 if any are left.

    Run it as the last step of a CI job, before the runner is thrown away.
    """
    here = Workspace()
    here.warn_of_config_problems()
    view = here.view()
    view.state.settings = here.settings  # Not those that a running session has pinned.
    found = routes.every(view)
    if not found:
        raise UserError("No team budget is configured: see docs/teams.md.")
    results = []
    for route in found:
        if route.problem:
            raise UserError(route.problem)
        rows.retry_refused(here.db, route.id)
        _deliver(here, route)
        known, unsent = link.load(here.db, route.id), outbox.unsent(here.db, route.id)
        refusals = [job.answer["why"] for job in unsent if job.answer]
        problem = known.outage or next(iter(refusals), known.refusal) or None
        amount = sum(job.body["spend"]["amount"] for job in unsent)
        results.append(
            {"budget": route.name, "unsent": words.figure(amount, route.unit), "problem": problem}
        )
        if not as_json:
            state = f"{words.show(amount, route.unit)} is unsent" if unsent else "all is sent"
            click.echo(f"The {route.title}: {state}{f' ({problem})' if problem else ''}.")
    if as_json:
        print_json({"budgets": results})
    sys.exit(1 if any(result["unsent"] for result in results) else 0)


@team.command("courier", hidden=True)
def run_courier() -> None:
    """What the guard starts. It is told the route that the session has pinned."""
    orders = json.load(sys.stdin)
    _deliver(Workspace(), routes.to_postgres(orders["url"], orders["budget"]))


def _deliver(here: Workspace, route: Route) -> None:
    if route.cycles:
        from mcp_cost.features.team.cycles import Cycles

        courier.run(
            here.db,
            here.paths,
            route.id,
            Cycles(route.cycles, route.unit),
            here.prices,
            clock.now_ms,
        )
    elif find_spec("psycopg"):
        from mcp_cost.features.team.postgres import Postgres

        database = Postgres(route.url, route.name)
        courier.run(here.db, here.paths, route.id, database, here.prices, clock.now_ms)
        database.close()
    else:
        link.note(here.db, route.id, Outcome(UNREACHABLE, why=NO_DRIVER), here.now_ms)


@contextmanager
def _database(here: Workspace, url: str | None, *, as_owner: bool = False) -> Iterator[Connection]:
    if as_owner and controls.inside_claude(here.db, here.env):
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


def _budget(here: Workspace, name: str | None) -> str:
    chosen: str | None = name or here.settings["team.budget"]
    if not chosen:
        raise UserError('Name the budget, or set "budget" inside "team" in your config.')
    try:
        check_budget(chosen)
    except UserError as error:
        raise UserError(f"NAME: {error}") from None
    return chosen


def _freeze(name: str | None, url: str | None, *, frozen: bool) -> str:
    here = Workspace()
    name = _budget(here, name)
    with _database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin

        admin.freeze(connection, name, frozen)
    return name


def _amount(text: str) -> float | None:
    return None if text.strip().lower() in ("off", "none", "null") else parse_amount(text)


def _describe(budget: Budget) -> dict[str, object]:
    limits = {standing.key_of(row.scope): words.figures(row) for row in budget.balances}
    terms = {name: getattr(budget, name) for name in ("frozen", "timezone", "member_percent")}
    return {"budget": budget.name, **terms, "limits": limits}


def _render(budget: Budget, now_ms: int) -> str:
    heading = f"{budget.name} ({budget.timezone}){', frozen' if budget.frozen else ''}"
    lines = [words.standing(row, now_ms) for row in budget.balances] or ["no limit is set"]
    return "\n  ".join([printable(heading), *lines])
