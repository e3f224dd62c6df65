"""`limit`, `pause` and `resume`."""

from __future__ import annotations

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.settings import show_value
from mcp_cost.controls.slash import pause_length
from mcp_cost.ledger.db import set_meta


# Unknown options pass through, so that `-5` is refused as an amount and not as an option.
@click.command(context_settings={"ignore_unknown_options": True}, no_args_is_help=True)
@click.argument("key")
@click.argument("value")
def limit(key: str, value: str) -> None:
    """Set a limit for every session.

    KEY is a limit such as session_usd, or any other config key, such as mode or
    ceilings.session_usd. VALUE is a number, or `off`.
    """
    here = Workspace()
    name, parsed = edit.parse_setting(key, value)
    here.save(
        {name: parsed},
        f"{name.removeprefix('limits.')} is now {show_value(name, parsed)}.",
    )
    now = layers.load(here.paths, here.env, here.project)
    if now[name] != parsed and now.source(name) != "the limit":
        click.echo(
            f"Here the {now.source(name)} setting keeps it at {show_value(name, now[name])}."
        )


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
