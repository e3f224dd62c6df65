"""`save`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import nullcontext, redirect_stdout

import click

from mcp_cost.cli import reporting
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.config.edit import parse_setting
from mcp_cost.config.settings import show_value
from mcp_cost.controls.sessions import choose_session
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.errors import UserError
from mcp_cost.features.save import CACHE, COMPACT_AT, choices, forecast, history, outcome, words
from mcp_cost.features.save.forecast import Forecast
from mcp_cost.features.save.history import Period
from mcp_cost.features.save.plan import FEWEST_REQUESTS
from mcp_cost.money import show_usd
from mcp_cost.spend.scope import Filters


@click.command(epilog=reporting.PERIOD_HELP)
@reporting.period_options
@click.option("--session", metavar="ID", help="Replay one session, however short.")
@click.option("--compact-at", metavar="TOKENS", help="The point of compaction to try, or `off`.")
@click.option("--apply", is_flag=True, help="Show the settings that would save most, and ask.")
@click.option("--yes", is_flag=True, help="With --apply: do not ask.")
@click.option("--undo", is_flag=True, help="Put back the settings from before --apply.")
@json_option
def save(
    filters: Filters,
    session: str | None,
    compact_at: str | None,
    apply: bool,
    yes: bool,
    undo: bool,
    as_json: bool,
) -> None:
    """Replay your history to find what would make the same work cheaper."""
    if apply and undo:
        raise UserError("Give --apply or --undo, not both.")
    here = Workspace()
    here.warn_of_config_problems()
    aside = redirect_stdout(sys.stderr) if as_json else nullcontext()
    if undo:
        with aside:
            undone = _undo(here)
        if as_json:
            print_json({"undone": undone})
        return

    point = here.settings[COMPACT_AT] or forecast.DEFAULT_COMPACT_AT
    if compact_at is not None:
        point = parse_setting(COMPACT_AT, compact_at)[1]
    scope = filters.times(filters.calendar(here.settings), here.now_ms)
    here.catch_up()
    chosen = session and choose_session(here.db, here.env, here.project, session)
    period = Period(scope.since_ms, scope.until_ms, chosen or None)
    spend = history.spend(here.db, period)
    found = None
    if spend.requests >= (1 if chosen else FEWEST_REQUESTS):
        found = forecast.replay(here.db, here.prices, period, point and int(point), here.now_ms)
    record = outcome.refreshes(here.db, here.prices, period, here.now_ms)
    started_ms = history.started_ms(here.db)
    is_on = here.settings[CACHE] or here.settings[COMPACT_AT]
    compared = outcome.comparison(here.db, period, started_ms) if started_ms and is_on else None

    if apply and found is None:
        raise UserError(f"{words.too_little(spend)} Nothing was changed.")
    if not as_json:
        _paragraph(words.forecast(found, spend) if found else [words.too_little(spend)])
        _paragraph(words.refreshes(record) if record.count else [])
        _paragraph(words.comparison(compared, here.settings.zone) if compared else [])
        if found:
            click.echo(ESTIMATE_NOTE)
            if not apply and _changes(here, found):
                click.echo("Nothing was changed. `mcp-cost save --apply` shows how, and asks.")
    with aside:
        applied = bool(apply and found and _apply(here, found, ask=not yes))
    if as_json:
        actual = words.outcome_json(record, compared)
        print_json({**words.forecast_json(found, spend), "actual": actual, "applied": applied})


def _changes(here: Workspace, found: Forecast) -> dict[str, object]:
    wanted = forecast.settings_for(found.best) if found.best else {}
    return {name: value for name, value in wanted.items() if here.settings[name] != value}


def _apply(here: Workspace, found: Forecast, *, ask: bool) -> bool:
    changes = _changes(here, found)
    if not found.best or not changes:
        why = "What would save is on already" if found.best else "No option would have saved money"
        click.echo(f"{why}. Nothing was changed.")
        return False
    click.echo(f"\nThe replay saves {show_usd(found.best.saving)} with, in {here.paths.config}:")
    for name, value in changes.items():
        click.echo(
            f"  {name}: {show_value(name, here.settings[name])} -> {show_value(name, value)}"
        )
    if COMPACT_AT in changes:
        click.echo(f"{words.MEMORY} To leave it out, add --compact-at off.")
    if ask and not _confirmed():
        click.echo("Nothing was changed.")
        return False
    choices.apply(here, changes)
    return True


def _confirmed() -> bool:
    try:
        return click.confirm("Make these changes?")
    except click.Abort:
        raise UserError(
            "There was no answer, so nothing was changed. --yes does not ask."
        ) from None


def _undo(here: Workspace) -> bool:
    undone = choices.undo(here)
    if not undone:
        click.echo("There is no `mcp-cost save --apply` to undo. Nothing was changed.")
        for name in filter(here.settings.__getitem__, (CACHE, COMPACT_AT)):
            click.echo(f"To switch {name} off, run `mcp-cost limit {name} off`.")
    return undone


def _paragraph(lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        click.echo(f"{text}\n")
