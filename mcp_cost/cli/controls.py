"""`limit`, `pause` and `resume`."""

from __future__ import annotations

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.settings import show_value
from mcp_cost.controls.slash import pause_length
from mcp_cost.core.limits import LIMITS
from mcp_cost.ledger.db import set_meta


# Unknown options pass through, so that `-5` is refused as an amount and not as an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("key", required=False)
@click.argument("value", required=False)
def limit(key: str | None, value: str | None) -> None:
    """List the limits, or set one for every session.

    KEY is a limit such as session_usd, or any other config key, such as mode or
    ceilings.session_usd. VALUE is a number, or `off`.
    """
    here = Workspace()
    if key and value is None and "=" in key:
        key, _, value = key.partition("=")
    if key is None:
        _list_limits(here)
        return
    if value is None:
        known = edit.key_named(key)
        shown = show_value(known.name, here.settings[known.name])
        click.echo(f"{known.name.removeprefix('limits.')} is {shown}. {known.about}")
        return
    name, parsed = edit.parse_setting(key, value)
    here.save(
        {name: parsed},
        f"{name.removeprefix('limits.')} is now {show_value(name, parsed)}.",
    )
    if name == "limits.project_month_usd":
        click.echo(
            "That is for every project, not only this one. To give one its own amount, use "
            "`mcp-cost budget set NAME --folder . --month-usd N`."
        )
    now = layers.load(here.paths, here.env, here.project)
    if now[name] != parsed and now.source(name) != "the limit":
        click.echo(
            f"Here the {now.source(name)} setting keeps it at {show_value(name, now[name])}."
        )


def _list_limits(here: Workspace) -> None:
    here.warn_of_config_problems()
    settings, rows = here.settings, []
    for key in (*LIMITS, *settings.budget_limits()):
        row, value = LIMITS[key], settings[f"limits.{key}"]
        source = settings.source("budgets" if row.budget else f"limits.{key}")
        whose = f" Set by the {source} setting." * (source not in ("default", "preset", "user"))
        spared = value is not None and row.spares_subscribers and source == "preset"
        about = row.about + " Use of a plan is left out." * spared + whose
        rows.append((key, "off" if value is None else row.show(row.to_units(value)), about))
    longest, widest = (max(len(row[column]) for row in rows) for column in (0, 1))
    page = click.HelpFormatter(max_width=120)
    page.write_dl([(f"{k:<{longest}}  {v:>{widest}}", about) for k, v, about in rows], col_max=80)
    click.echo(page.getvalue())
    click.echo("Change one with `mcp-cost limit session_usd 40`, or `off`.")
    click.echo("`mcp-cost status` shows what is left of each.")


@click.command()
@click.argument("duration", nargs=-1)
def pause(duration: tuple[str, ...]) -> None:
    """Switch the limits off for a while (1h unless told). Work goes on.

    To end a session's work, use `mcp-cost stop`.
    """
    here = Workspace()
    until_ms = here.now_ms + pause_length(" ".join(duration))
    until = clock.show_moment(until_ms, here.now_ms, here.settings.zone)
    here.save(
        {"paused_until": clock.iso(until_ms)},
        f"Limits are off until {until}. Work goes on, and its spend is still counted.\n"
        "`mcp-cost resume` switches them back on; `mcp-cost stop` ends a session's work.",
    )


@click.command()
def resume() -> None:
    """Switch the limits back on after `pause`, in every session."""
    here = Workspace()
    here.save({"paused_until": REMOVE}, "Limits are back on in every session.")
    set_meta(here.db, "resumed_ms", here.now_ms)  # For those paused by a slash command.
