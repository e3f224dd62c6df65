"""`replay` and `suggest`."""

from __future__ import annotations

import sys
from contextlib import nullcontext, redirect_stdout
from datetime import tzinfo

import click

from mcp_cost.cli import reporting, tables
from mcp_cost.cli.tables import Column
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.config.edit import parse_setting
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.core.limits import LIMITS, PRESETS
from mcp_cost.core.periods import WINDOW
from mcp_cost.errors import UserError
from mcp_cost.features.replay import stops as replaying
from mcp_cost.features.replay import suggest as suggesting
from mcp_cost.guard.check import View
from mcp_cost.money import parse_amount, show_usd
from mcp_cost.spend import words
from mcp_cost.spend.scope import Filters, Scope
from mcp_cost.text import plural

MOST_ROWS = 30


@click.command(epilog=reporting.PERIOD_HELP)
@click.option("--preset", type=click.Choice(list(PRESETS)), help="In place of your own limits.")
@click.option(
    "--limit",
    "typed",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change one limit, such as session_usd=20 or day_usd=off. May be repeated.",
)
@reporting.period_options
@json_option
def replay(
    preset: str | None,
    typed: tuple[str, ...],
    filters: Filters,
    as_json: bool,
) -> None:
    """Show which past sessions a set of limits would have stopped."""
    # `--limit A=1 B=2` leaves the second among the period's words.
    more = [word for word in filters.period.split() if "=" in word]
    period = " ".join(word for word in filters.period.split() if "=" not in word)
    changes = dict(map(_parse_limit, (*typed, *more)))
    if len(changes) < len(typed) + len(more):
        raise UserError("--limit names one limit more than once.")
    here, view, scope = _prepare(filters._replace(period=period))
    outcome = replaying.replay(view, preset, changes, scope)
    if as_json:
        print_json(outcome.to_json())
    elif outcome.sessions:
        _show_outcome(outcome, view.settings.zone)
    else:
        click.echo(words.nothing_found(here.db, here.env, scope))


@click.command(epilog=reporting.PERIOD_HELP)
@click.option(
    "--share",
    metavar="PERCENT",
    default=f"{suggesting.DEFAULT_PERCENT}%",
    show_default=True,
    help="How many of your sessions the limits may interrupt.",
)
@reporting.period_options
@click.option("--apply", is_flag=True, help="Save the limits.")
@json_option
def suggest(share: str, filters: Filters, apply: bool, as_json: bool) -> None:
    """Propose limits from your own history."""
    percent = _parse_share(share)
    here, view, scope = _prepare(filters)
    found = suggesting.suggest(view, percent, scope)
    if not found.limits:
        thin = (
            f"History is too thin to go by: {plural(found.sessions, 'session')}, and "
            f"{suggesting.FEWEST_SESSIONS} are needed. Keep your limits for now."
        )
        if apply:
            raise UserError(f"{thin} Nothing was changed.")
        click.echo(thin, err=as_json)
    elif not as_json:
        _show_suggestion(found, view)
    if apply:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            here.save({f"limits.{k}": v for k, v in found.limits.items()}, "Saved.")
    elif found.limits and not as_json:
        click.echo("Nothing was changed. Add --apply to save these limits.")
    if as_json:
        print_json({**found.to_json(), "applied": apply})


def _prepare(filters: Filters) -> tuple[Workspace, View, Scope]:
    here = Workspace()
    scope, _ = reporting.prepare(here, filters)
    return here, reporting.unbound(here), scope


def _parse_limit(text: str) -> tuple[str, float | None]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"{text[:60]!r} is not KEY=VALUE. Write it as in session_usd=20.")
    name, parsed = parse_setting(key, value)
    if not name.startswith("limits."):
        raise UserError(f"{name} is not a limit. The limits are {', '.join(LIMITS)}.")
    return name, parsed


def _parse_share(text: str) -> float:
    bare = text.strip().removesuffix("%")
    percent = parse_amount(bare)
    if 0 < percent < 1 and "%" not in text:
        raise UserError(f"{bare} is ambiguous. Write {percent * 100:g}% or {percent:g}%.")
    if percent >= 100:
        raise UserError(f"{percent:g}% leaves no session alone. Choose a share under 100%.")
    return percent


def _show_outcome(outcome: replaying.Replayed, tz: tzinfo | None) -> None:
    console = tables.console()
    limits = ", ".join(f"{key} {LIMITS[key].show(n)}" for key, n in outcome.limits.items())
    console.print(f"Limits: {limits or 'none'}.\n")
    stops = sorted([*outcome.stops, *outcome.subagent_stops], key=lambda stop: -stop.past)
    if stops:
        projects = words.short_names(stop.project for stop in stops)
        columns = [
            *(Column("Session", name=True), Column("Project", 1, name=True), Column("When", 2)),
            *(Column("Limit", name=True), Column("Spent", 3), Column("Past it")),
        ]
        rows = [
            [
                *(words.short_id(stop.session), projects[stop.project]),
                *(words.moment(stop.at_ms, tz), stop.keys[0]),
                *(show_usd(stop.spent), show_usd(stop.past)),
            ]
            for stop in stops[:MOST_ROWS]
        ]
        console.print(tables.table(columns, rows, console.width))
        more = len(stops) - MOST_ROWS
        console.print(f"And {more:,} more, which --json lists.\n" if more > 0 else "")
    share = len(outcome.stops) / outcome.sessions
    of_all = f"{len(outcome.stops):,} of {plural(outcome.sessions, 'session')} ({share:.0%})"
    console.print(f"{of_all} would have been stopped.")
    if alone := len(outcome.subagent_stops):
        console.print(f"{plural(alone, 'subagent')} would have been stopped or denied alone.")
    if any(LIMITS[stop.keys[0]].period == WINDOW for stop in stops):
        console.print("At the rate limit, work can wait and go on instead: see on_rate_limit.")
    if stops:
        console.print(
            f"{show_usd(outcome.past)} was spent past those points. That is an upper bound, not "
            "a saving: you would have gone on with some of that work."
        )
    console.print(ESTIMATE_NOTE)


def _show_suggestion(found: suggesting.Suggestion, view: View) -> None:
    columns = [Column("Limit", name=True), Column("Now", 1), Column("Suggested")]
    rows = []
    for key, value in found.limits.items():
        held = view.limit(key)
        now = "off" if held is None else LIMITS[key].show(held)
        rows.append(
            [key, now, LIMITS[key].show(LIMITS[key].to_units(value)), f"{found.interrupts[key]:,}"]
        )
    console = tables.console()
    console.print(tables.table([*columns, Column("Sessions interrupted", 2)], rows, console.width))
    console.print(
        f"\nTogether these would have interrupted {found.interrupted:,} of your "
        f"{found.sessions:,} sessions ({found.interrupted / found.sessions:.1%})."
    )
    if found.percent and not found.allowed:
        console.print(
            f"History is too thin to tell {found.percent:g}% from none, so they lie just above "
            "your costliest work."
        )
