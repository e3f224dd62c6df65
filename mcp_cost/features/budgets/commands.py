"""`budget set`, `list` and `remove`."""

from __future__ import annotations

import os
from typing import Any

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.config import budgets, document, layers
from mcp_cost.config.keys import REMOVE, check
from mcp_cost.core.limits import BUDGET_LIMITS, LIMITS
from mcp_cost.core.periods import period_bounds
from mcp_cost.errors import UserError
from mcp_cost.ledger import sums
from mcp_cost.money import dollars, microcents, show_usd
from mcp_cost.text import printable

_SO_FAR = {"day_usd": "today", "week_usd": "this week", "month_usd": "this month"}


@click.group(invoke_without_command=True)
@click.pass_context
def budget(ctx: click.Context) -> None:
    """Limit what is spent in some folders, such as one client's."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_)


@budget.command("set")
@click.argument("name")
@click.option(
    "--folder",
    "folders",
    multiple=True,
    metavar="PATH...",
    help="Sessions started in or under these count. They replace the budget's folders.",
)
@click.argument("more", nargs=-1, metavar="")
@click.option("--day-usd", metavar="USD", help="Dollars a day, or `off`.")
@click.option("--week-usd", metavar="USD", help="Dollars a week, or `off`.")
@click.option("--month-usd", metavar="USD", help="Dollars a month, or `off`.")
def set_(name: str, folders: tuple[str, ...], more: tuple[str, ...], **amounts: str | None) -> None:
    """Make a budget, or change one. What is not given stays as it is."""
    here = Workspace()
    if more and not folders:
        raise UserError(f"Put --folder before {more[0][:60]!r}, or --month-usd before an amount.")
    own = _own(here)
    name = _spelt(name, own)
    given: dict[str, Any] = {key: text for key, text in amounts.items() if text is not None}
    kept = own.get(name, {}).get("folders", [])
    if folders:
        paths = [_folder(here, typed, kept) for typed in (*folders, *more)]
        given["folders"] = list(dict.fromkeys(paths))
    elif not kept:
        raise UserError(f"{name[:60]} is a new budget, so it needs --folder.")
    changed = check(budgets.KEY, {name: {**own.get(name, {}), **given}})[name]
    changed = {key: value for key, value in changed.items() if value is not None}
    left = [folder for folder in kept if folder not in changed["folders"]]
    dropped = f" It no longer covers {printable(', '.join(left), 600)}." if left else ""
    here.save({"budgets": {**own, name: changed}}, f"Saved.{dropped}")
    here.catch_up()
    # An administrator's or the project's file may keep it tighter.
    _show(here, name, layers.load(here.paths, here.env, here.project)["budgets"][name])


@budget.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each budget, and what was spent of it."""
    here = Workspace()
    here.warn_of_config_problems()
    here.catch_up()
    found = here.settings["budgets"]
    if as_json:
        rows = [
            {"name": name, "folders": one["folders"], "limits": _standing(here, one)}
            for name, one in found.items()
        ]
        print_json({"budgets": rows})
        return
    for name, one in found.items():
        _show(here, name, one)
    if not found:
        click.echo(
            "There is no budget yet. Make one with "
            "`mcp-cost budget set NAME --folder PATH --month-usd 300`."
        )


@budget.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a budget. Its spend stays in the reports."""
    here = Workspace()
    own = _own(here)
    name = _spelt(name, own)
    if own.pop(name, None) is None:
        names = f" You have {', '.join(own)}." if own else ""
        raise UserError(f"Your config has no budget {name[:60]!r}.{names}")
    here.save({"budgets": own or REMOVE}, f"Removed the budget {name}.")


def _own(here: Workspace) -> dict[str, Any]:
    """Those in the user's file. They are saved as a whole, so one that is unread would be lost."""
    values, problems = document.read(here.paths.config)
    if problems:
        raise UserError(f"{problems[0]} Nothing was changed; mend that first.")
    return dict(values.get("budgets", {}))


def _spelt(typed: str, own: dict[str, Any]) -> str:
    alike = (name for name in own if name.casefold() == typed.casefold())
    return typed if typed in own else next(alike, typed)


def _folder(here: Workspace, typed: str, kept: list[str]) -> str:
    """A mistyped folder would make a budget that holds nothing."""
    path = os.path.normpath(os.path.join(here.project, os.path.expanduser(typed)))
    if not typed or not (os.path.isdir(path) or path in kept):
        raise UserError(f"{printable(typed, 300)!r} is not a folder. Nothing was changed.")
    return path


def _standing(here: Workspace, one: dict[str, Any]) -> dict[str, dict[str, Any]]:
    roots, settings, found = list(map(here.paths.absolute, one["folders"])), here.settings, {}
    for key in BUDGET_LIMITS:
        start_ms, end_ms = period_bounds(
            LIMITS[key].period, here.now_ms, settings.zone, settings["month_starts_on"]
        )
        used = dollars(sums.period_within(here.db, start_ms, end_ms, roots))
        found[key] = {"limit": one.get(key), "used": used, "resets_at": clock.iso(end_ms)}
    return found


def _show(here: Workspace, name: str, one: dict[str, Any]) -> None:
    click.echo(f"{name}: {printable(', '.join(one['folders']), 600)}")
    standing = _standing(here, one)
    for key in [key for key in BUDGET_LIMITS if one.get(key) is not None] or ["month_usd"]:
        used, limit = show_usd(microcents(standing[key]["used"])), one.get(key)
        of = ", with no limit," if limit is None else f" of {show_usd(microcents(limit))}"
        click.echo(f"  {used}{of} {_SO_FAR[key]}")
