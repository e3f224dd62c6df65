"""`team`: set up, change and read a team's budget."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from mcp_cost import clock
from mcp_cost.cli import reporting, spreadsheet
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.controls import editing
from mcp_cost.errors import UserError
from mcp_cost.features.team import (
    admin,
    alerts,
    budgets,
    check_budget,
    check_url,
    known,
    outbox,
    overview,
    report,
    rounds,
    typed,
    words,
)
from mcp_cost.money import USD
from mcp_cost.spend import page
from mcp_cost.spend.scope import Calendar, Filters
from mcp_cost.text import plural, printable

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection

DEFAULT_ALERTS = [50, 80, 100]
LONGEST_INCREASE_MS = 366 * clock.DAY_MS
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")

Names = tuple[str, ...]
url_option = click.option("--url", help="The database, if not the one in your config.")
name_argument = click.argument("name", required=False)


def _roles_option(*names: str, about: str) -> reporting.Decorator:
    return click.option(*names, metavar="ROLE", multiple=True, help=f"{about} May be repeated.")


def _limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--repository", metavar="REMOTE", multiple=True, help="A repository's limits."
        ),
        _roles_option("--member", about="A member's limits."),
        click.option("--month-usd", metavar="N", help="Dollars a month, or off."),
        click.option("--week-usd", metavar="N", help="Dollars a week, from Monday, or off."),
        click.option("--day-usd", metavar="N", help="Dollars a day, or off."),
    ):
        command = option(command)
    return command


@click.group()
def team() -> None:
    """Share one budget across machines."""


@team.command()
@_roles_option("--member", "spenders", about="A database role that may spend.")
@_roles_option("--reader", "readers", about="One that may only read the views.")
@url_option
def init(spenders: Names, readers: Names, url: str | None) -> None:
    """Create or upgrade the schema, and admit roles. It is safe to run again."""
    with _database(Workspace(), url, as_owner=True, ready=False) as connection:
        admin.set_up(connection, spenders, readers)
        admitted, found = admin.admitted(connection), overview.budgets(connection, None)
    said = ["The database is ready."]
    for names, right in ((spenders, "spend"), (readers, "read the views")):
        if names:
            said.append(f"These roles may {right}: {printable(', '.join(names), 2000)}.")
    click.echo(" ".join(said))
    for role in admitted:
        if role.warning:
            click.echo(f"mcp-cost: {role.name!r} {role.warning}.", err=True)
    for terms in found:
        if terms.lacks_sender:
            text = f"Alerts for {terms.budget} are posted by {overview.no_sender(terms)}"
            click.echo(f"mcp-cost: {text}.", err=True)


@team.command()
@url_option
@json_option
def members(url: str | None, as_json: bool) -> None:
    """List the members: what each may spend, when it was last seen, and how well it is guarded."""
    here = Workspace()
    with _database(here, url) as connection:
        listed = overview.members(connection)
    if as_json:
        print_json({"members": listed})
    else:
        shown = "\n".join(overview.render_member(member, here.now_ms) for member in listed)
        click.echo(
            shown or "There is no member yet. `mcp-cost team init --member ROLE` admits one."
        )


@team.command()
@click.argument("names", metavar="ROLE...", nargs=-1, required=True)
@url_option
def remove(names: Names, url: str | None) -> None:
    """Remove members or readers. What they spent stays in the reports."""
    with _database(Workspace(), url, as_owner=True) as connection:
        for name in dict.fromkeys(names):
            admin.remove(connection, name)
    click.echo(f"Removed {printable(', '.join(names), 2000)}.")


@team.command("set")
@click.argument("name")
@_limit_options
@click.option("--each-member", is_flag=True, help="The limits of each member who has none.")
@click.option("--member-percent", metavar="N", help="Each member's share of each limit, or off.")
@click.option("--timezone", metavar="ZONE", help="Where periods are cut. UTC at first.")
@click.option("--contact", metavar="TEXT", help="Whom a stopped member is to ask, or off.")
@_roles_option("--only", about="Let only these roles spend it.")
@click.option("--everyone", is_flag=True, help="Let every member spend it, as at first.")
@url_option
def set_budget(
    name: str, member: Names, repository: Names, each_member: bool, url: str | None, **given: Any
) -> None:
    """Create a budget, or change its limits or who may spend it."""
    whose, amounts = typed.whose(member, repository, each_member=each_member), typed.amounts(given)
    columns = typed.terms(given)
    if not amounts and (whose or not columns):
        raise UserError("Give a limit, such as --month-usd 500.")
    # A mistyped name must not create a budget with no limit.
    with _changing(name, url, must_exist=bool(member or repository)) as (connection, name):
        admin.require_roles(connection, *member, *given["only"])
        admin.set_budget(connection, name, columns)
        for kind, who in whose or [(admin.TEAM, "")]:
            for period, amount in amounts.items():
                admin.set_cap(connection, admin.Cap(name, kind, who, period), amount)


@team.command()
@name_argument
@_limit_options
@click.option("--for", "span", metavar="TIME", help="Such as 4h or 3d. Else until the period ends.")
@url_option
def increase(
    name: str | None,
    member: Names,
    repository: Names,
    span: str | None,
    url: str | None,
    **given: Any,
) -> None:
    """Add to a limit for a time, in place of any earlier increase."""
    whose, amounts = typed.whose(member, repository), typed.amounts(given)
    if not amounts:
        raise UserError("Give the amount to add, such as --month-usd 200.")
    span_ms = None if span is None else clock.parse_duration(span)
    if span_ms is not None and not 0 < span_ms <= LONGEST_INCREASE_MS:
        raise UserError("--for is a time of up to 366 days.")
    with _changing(name, url) as (connection, name):
        admin.require_roles(connection, *member)
        for kind, who in whose or [(admin.TEAM, "")]:
            for period, amount in amounts.items():
                admin.increase(connection, admin.Cap(name, kind, who, period), amount, span_ms)


@team.command()
@name_argument
@click.option("--webhook", metavar="URL", help="Where to post alerts, or off.")
@_roles_option("--sender", about="Who posts them, and so can read the URL; or off.")
@click.option("--at", metavar="N,N", help="Percentages of a limit, or off. 50,80,100 at first.")
@click.option("--test", is_flag=True, help="Post a test message now.")
@url_option
def alert(
    name: str | None,
    webhook: str | None,
    sender: Names,
    at: str | None,
    test: bool,
    url: str | None,
) -> None:
    """Post to a webhook at chosen shares of a budget, and at a stop."""
    if webhook is None and at is None and not (sender or test):
        raise UserError("Give --webhook URL, --sender, --at or --test.")
    columns: dict[str, object] = {} if at is None else {"alert_percents": typed.percents(at)}
    senders = sorted({role for role in sender if not typed.is_off(role)})
    if sender:
        columns["alert_senders"] = senders
    with _changing(name, url) as (connection, name):
        admin.require_roles(connection, *senders)
        earlier = admin.webhook_of(connection, name)
        target = earlier if webhook is None else None if typed.is_off(webhook) else webhook.strip()
        if target is not None:
            alerts.check_webhook(target)
        elif at is not None or test:
            raise UserError(f"{name} has no webhook. Give --webhook URL.")
        first = {} if earlier else {"alert_percents": DEFAULT_ALERTS}
        admin.set_budget(connection, name, {**first, **columns, "webhook": target})
    if test and target:
        if problem := alerts.post(target, f"mcp-cost: Alerts for team budget {name} arrive here."):
            raise UserError(f"The test message was not posted: {problem}.")
        click.echo("The test message was posted.")


@team.command()
@name_argument
@url_option
def freeze(name: str | None, url: str | None) -> None:
    """Grant no more of a budget. Spend is still recorded."""
    with _changing(name, url) as (connection, name):
        admin.set_budget(connection, name, {"frozen": True})
    click.echo(f"{name} is frozen. Running sessions stop when they next ask for more of it.")


@team.command()
@name_argument
@url_option
def unfreeze(name: str | None, url: str | None) -> None:
    """End a freeze."""
    with _changing(name, url) as (connection, name):
        admin.set_budget(connection, name, {"frozen": False})
    click.echo(f"{name} is no longer frozen.")


@team.command()
@name_argument
@url_option
@json_option
def status(name: str | None, url: str | None, as_json: bool) -> None:
    """Show what each budget has spent, held and left, from the database."""
    here = Workspace()
    with _database(here, url) as connection:
        found = overview.budgets(connection, name and _budget(here, name))
        if as_json:
            print_json({"budgets": [overview.describe(connection, terms) for terms in found]})
            return
        shown = [overview.render(connection, terms, here.now_ms) for terms in found]
    click.echo("\n".join(shown) or "There is no budget yet. `mcp-cost team set` creates one.")


@team.command("report", epilog=f"{reporting.PERIOD_HELP} NAME may come before PERIOD.")
@reporting.by_option(report.GROUPINGS, "By default, a member.")
@reporting.filter_options("app")
@reporting.output_options
@click.option("--focus", is_flag=True, help="Print CSV in the FOCUS columns.")
@url_option
def spend_report(
    by: Names, filters: Filters, output: reporting.Output, focus: bool, url: str | None
) -> None:
    """Show who spent a budget, and on what."""
    here = Workspace()
    if focus and (by or output.as_json or output.html):
        raise UserError("--focus lists every row as CSV. Leave out --by, --json and --html.")
    with _database(here, url) as connection:
        terms, filters = _named_in(here, connection, filters)
        calendar = Calendar(clock.zone(terms.timezone))
        scope = filters.times(calendar, here.now_ms)
        rows = report.read(connection, terms.budget, scope, calendar.tz)
        limits = overview.limits(connection, terms.budget) if output.html else []
    if filters.app:
        chosen = filters.narrow(scope, here.db, here.env, here.project).apps
        rows = [row for row in rows if row.app in chosen]
    summed = partial(report.summarise, rows, calendar)
    if focus:
        spreadsheet.print_csv(*report.focus(rows, calendar))
    elif output.html is not None:
        own = {row.period: int(USD * row.limit_usd) for row in limits if row.kind == admin.TEAM}
        title, tops = f"Team budget {terms.budget}", ["member", "repository", "model", "app"]
        drawn = page.render(title, summed, calendar, by=by, tops=tops, limits=own)
        reporting.write_page(output.html, drawn)
    else:
        if not rows:
            click.echo(f"No spend was found for {terms.budget}.", err=output.is_data)
        found = summed(by or ["member"])
        reporting.show(found, output, here.now_ms, calendar.tz, budget=terms.budget)


@team.command()
@url_option
def metrics(url: str | None) -> None:
    """Send every budget's spend, limits and stops to an OpenTelemetry collector, once."""
    here = Workspace()
    if not any(here.env.get(name, "").strip() for name in _ENDPOINTS):
        raise UserError(f"No collector is named. Set {_ENDPOINTS[0]}.")
    with _database(here, url) as connection:
        try:
            from mcp_cost.features.team import metrics as gauges
        except ImportError:
            raise UserError(
                "OpenTelemetry is not installed; install mcp-cost with its `otel` extra."
            ) from None
        points = list(gauges.points(connection))
    if points:
        gauges.export(points)
    click.echo(f"Sent {plural(len(points), 'figure')}.")


@team.command()
@json_option
def sync(as_json: bool) -> None:
    """Send this machine's unsent charges now; exit 1 if any are left."""
    here = Workspace()
    here.warn_of_config_problems()
    view = here.view()
    view.state.settings = here.settings  # Not those that a running session began with.
    found = budgets.every(view)
    if not found:
        raise UserError("No team budget is configured: see docs/teams.md.")
    results = []
    for budget in found:
        if budget.problem:
            raise UserError(budget.problem)
        outbox.retry_refused(here.db, budget.id)
        began_ns = time.time_ns()
        with rounds.backend_of(budget) as backend:
            rounds.deliver(here.db, budget.id, backend, here.prices, clock.now_ms)
        rounds.conclude(here.db, budget, began_ns)
        heard, unsent = known.load(here.db, budget.id), outbox.unsent(here.db, budget.id)
        refusals = [job.answer["why"] for job in unsent if job.answer]
        problem = heard.outage or next(iter(refusals), heard.refusal) or None
        amount = outbox.unsent_amount(here.db, budget.id)
        results.append(
            {"budget": budget.name, "unsent": words.figure(amount, budget.unit), "problem": problem}
        )
        if not as_json:
            state = f"{words.show(amount, budget.unit)} is unsent" if unsent else "all is sent"
            click.echo(f"The {budget.title}: {state}{f' ({problem})' if problem else ''}.")
    if as_json:
        print_json({"budgets": results})
    sys.exit(1 if any(outbox.unsent(here.db, budget.id) for budget in found) else 0)


@team.command(hidden=True)
def background() -> None:
    """What the guard starts. It is told the budget that the session began with."""
    orders = json.load(sys.stdin)
    rounds.serve(
        budgets.to_postgres(orders["url"], orders["budget"]), orders["ledger"], orders["lock"]
    )


@contextmanager
def _database(
    here: Workspace, url: str | None, *, as_owner: bool = False, ready: bool = True
) -> Iterator[Connection]:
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
    url = url.strip() if url else budgets.postgres_url(here.settings, here.env)
    if not find_spec("psycopg"):
        raise UserError(f"{rounds.NO_DRIVER}.")
    from mcp_cost.features.team import postgres  # Its driver is an optional extra.

    with postgres.transaction(url, as_owner=as_owner) as connection:
        if ready:
            admin.require_schema(connection)
        yield connection


@contextmanager
def _changing(
    name: str | None, url: str | None, *, must_exist: bool = True
) -> Iterator[tuple[Connection, str]]:
    """The owner's transaction. Once that has ended, the budget is shown as it now is."""
    here = Workspace()
    name = _budget(here, name)
    with _database(here, url, as_owner=True) as connection:
        if must_exist:
            overview.budgets(connection, name)
        yield connection, name
        changed = overview.render(connection, overview.budgets(connection, name)[0], here.now_ms)
    click.echo(changed)


def _budget(here: Workspace, name: str | None) -> str:
    if not name:
        return budgets.postgres_budget(here.settings, here.env)
    try:
        check_budget(name)
    except UserError as error:
        raise UserError(f"NAME: {error}") from None
    return name


def _named_in(
    here: Workspace, connection: Connection, filters: Filters
) -> tuple[overview.Terms, Filters]:
    """The first word of the period is a budget, if there is one of that name."""
    first, _, rest = filters.period.partition(" ")
    every = {terms.budget: terms for terms in overview.budgets(connection, None)}
    if first in every:
        return every[first], filters._replace(period=rest)
    try:
        Filters(filters.period).times(Calendar(None), here.now_ms)
    except UserError as error:
        raise UserError(f"There is no budget {first[:64]!r}, and {error}") from None
    return overview.budgets(connection, _budget(here, None))[0], filters
