"""`team set`, `increase`, `alert`, `freeze` and `unfreeze`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace
from mcp_cost.errors import UserError
from mcp_cost.features.team import checkout
from mcp_cost.features.team.commands.common import budget, database, name_argument, url_option
from mcp_cost.money import microcents, parse_amount

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection

DEFAULT_ALERTS = [50, 80, 100]
LONGEST_INCREASE_MS = 366 * clock.DAY_MS


def _limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--repository", metavar="REMOTE", help="One repository's limits."),
        click.option("--member", metavar="ROLE", help="One member's limits."),
        click.option("--month-usd", metavar="N", help="Dollars a month, or off."),
        click.option("--week-usd", metavar="N", help="Dollars a week, from Monday, or off."),
        click.option("--day-usd", metavar="N", help="Dollars a day, or off."),
    ):
        command = option(command)
    return command


@click.command("set")
@click.argument("name")
@_limit_options
@click.option("--member-percent", metavar="N", help="Each member's share of each limit, or off.")
@click.option("--timezone", metavar="ZONE", help="Where periods are cut. UTC at first.")
@click.option("--only", metavar="ROLE", multiple=True, help="Let only these roles spend it.")
@click.option("--everyone", is_flag=True, help="Let every member spend it, as at first.")
@url_option
def set_budget(
    name: str,
    member: str | None,
    repository: str | None,
    member_percent: str | None,
    timezone: str | None,
    only: tuple[str, ...],
    everyone: bool,
    url: str | None,
    **usd: str | None,
) -> None:
    """Create a budget, or change its limits or who may spend it."""
    here = Workspace()
    (kind, whose), amounts = _whose(member, repository), _amounts(usd)
    columns: dict[str, object] = {"timezone": timezone.strip()} if timezone else {}
    if member_percent is not None:
        columns["member_percent"] = percent = _amount(member_percent.strip().removesuffix("%"))
        if percent is not None and percent > 100:
            raise UserError("--member-percent is a share from 0 to 100.")
    if only and everyone:
        raise UserError("Give --only or --everyone, not both.")
    if only or everyone:
        columns["only_roles"] = sorted(set(only)) or None
    if not amounts and (whose or not columns):
        raise UserError("Give a limit, such as --month-usd 500.")
    name = budget(here, name)
    with database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin, reading, roles, schema

        if whose or "only_roles" in columns:
            schema.require_upgraded(connection)
        if whose:
            reading.budgets(connection, name)  # A mistyped name must not create one with no limit.
        for role in filter(None, (member, *only)):
            roles.require(connection, role)
        admin.set_budget(connection, name, columns)
        for period, amount in amounts.items():
            admin.set_limit(connection, admin.Limit(name, kind, whose, period), amount)
        changed = _standing(here, connection, name)
    click.echo(changed)


@click.command()
@name_argument
@_limit_options
@click.option("--for", "span", metavar="TIME", help="Such as 4h or 3d. Else until the period ends.")
@url_option
def increase(
    name: str | None,
    member: str | None,
    repository: str | None,
    span: str | None,
    url: str | None,
    **usd: str | None,
) -> None:
    """Add to a limit for a time, in place of any earlier increase."""
    here = Workspace()
    (kind, whose), amounts = _whose(member, repository), _amounts(usd)
    if not amounts:
        raise UserError("Give the amount to add, such as --month-usd 200.")
    span_ms = None if span is None else clock.parse_duration(span)
    if span_ms is not None and not 0 < span_ms <= LONGEST_INCREASE_MS:
        raise UserError("--for is a time of up to 366 days.")
    name = budget(here, name)
    with database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin, reading, roles, schema

        schema.require_upgraded(connection)
        reading.budgets(connection, name)
        if member:
            roles.require(connection, member)
        for period, amount in amounts.items():
            admin.increase(connection, admin.Limit(name, kind, whose, period), amount, span_ms)
        changed = _standing(here, connection, name)
    click.echo(changed)


@click.command()
@name_argument
@click.option("--webhook", metavar="URL", help="Where to post alerts, or off.")
@click.option("--at", metavar="N,N", help="Percentages of a limit, or off. 50,80,100 at first.")
@click.option("--test", is_flag=True, help="Post a test message now.")
@url_option
def alert(
    name: str | None, webhook: str | None, at: str | None, test: bool, url: str | None
) -> None:
    """Post to a webhook at chosen shares of a budget, and at a stop."""
    here = Workspace()
    if webhook is None and at is None and not test:
        raise UserError("Give --webhook URL, --at or --test.")
    columns: dict[str, object] = {} if at is None else {"alert_percents": _percents(at)}
    name = budget(here, name)
    with database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin, alerts, reading, schema

        schema.require_upgraded(connection)
        reading.budgets(connection, name)
        earlier = admin.webhook_of(connection, name)
        target = earlier if webhook is None else None if _is_off(webhook) else webhook.strip()
        if target is not None:
            alerts.check_webhook(target)
        elif at is not None or test:
            raise UserError(f"{name} has no webhook. Give --webhook URL.")
        first = {} if earlier else {"alert_percents": DEFAULT_ALERTS}
        admin.set_budget(connection, name, {**first, **columns, "webhook": target})
        changed = _standing(here, connection, name)
    click.echo(changed)
    if test and target:
        if problem := alerts.post(target, f"mcp-cost: Alerts for team budget {name} arrive here."):
            raise UserError(f"The test message was not posted: {problem}.")
        click.echo("The test message was posted.")


@click.command()
@name_argument
@url_option
def freeze(name: str | None, url: str | None) -> None:
    """Grant no more of a budget. Spend is still recorded."""
    name = _freeze(name, url, frozen=True)
    click.echo(f"{name} is frozen. Running sessions stop when they next ask for more of it.")


@click.command()
@name_argument
@url_option
def unfreeze(name: str | None, url: str | None) -> None:
    """End a freeze."""
    click.echo(f"{_freeze(name, url, frozen=False)} is no longer frozen.")


def _freeze(name: str | None, url: str | None, *, frozen: bool) -> str:
    here = Workspace()
    name = budget(here, name)
    with database(here, url, as_owner=True) as connection:
        from mcp_cost.features.team import admin, reading

        reading.budgets(connection, name)
        admin.set_budget(connection, name, {"frozen": frozen})
    return name


def _standing(here: Workspace, connection: Connection, name: str) -> str:
    from mcp_cost.features.team import overview

    return overview.render(overview.read(connection, name)[0], here.now_ms)


def _whose(member: str | None, repository: str | None) -> tuple[str, str]:
    if member is not None and repository is not None:
        raise UserError("Give --member or --repository, not both.")
    if member is not None:
        if not member:
            raise UserError("--member needs the name of a role.")
        return "member", member
    if repository is None:
        return "team", ""
    name = checkout.repository_name(repository)
    # `owner/name` alone would pass for a host and a path, and then limit nothing.
    if not name or (":" not in repository and "." not in name.partition("/")[0]):
        raise UserError(
            "--repository is a git remote with its host, such as github.com/acme/api. "
            "`git remote -v` shows it."
        )
    return "repository", name


def _amounts(usd: Mapping[str, str | None]) -> dict[str, int | None]:
    """By period. None turns one off."""
    given = {option: _amount(text) for option, text in usd.items() if text is not None}
    return {
        option.removesuffix("_usd"): None if amount is None else microcents(amount)
        for option, amount in given.items()
    }


def _amount(text: str) -> float | None:
    return None if _is_off(text) else parse_amount(text)


def _percents(text: str) -> list[int]:
    if _is_off(text):
        return []
    parts = re.split(r"[\s,;%]+", text.strip(" ,;%"))
    if not all(re.fullmatch(r"[0-9]{1,3}", part) and 1 <= int(part) <= 100 for part in parts):
        raise UserError("--at is a list of whole percentages from 1 to 100, such as 50,80,100.")
    return sorted(set(map(int, parts)))


def _is_off(text: str) -> bool:
    return text.strip().lower() in ("off", "none", "null")
