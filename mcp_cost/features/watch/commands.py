"""`watch`."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from mcp_cost import clock
from mcp_cost.cli import tables
from mcp_cost.cli.tables import Column
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.standing import Gauge
from mcp_cost.features.watch import live
from mcp_cost.spend import words

REDRAW_S = 1.0
_SHARED = {"day_usd": "today", "week_usd": "this week", "month_usd": "this month"}
_COLUMNS = [
    Column("Session", name=True),
    Column("Project", 2, name=True),
    Column("Spent"),
    Column("Step", 3),
    Column("Per minute", 1),
    Column("Pace", 1, name=True),
    Column("Time left", name=True),
]


@click.command()
@json_option
def watch(as_json: bool) -> None:
    """Follow the running sessions, until Ctrl-C.

    With --json, or into a pipe, it prints once.
    """
    here = Workspace()
    here.catch_up()

    def look() -> list[live.Running]:
        return live.running(here.db, here.paths, here.env, clock.now_ms())

    console = tables.console()
    if as_json:
        print_json({"sessions": [session.to_json() for session in look()]})
    elif not sys.stdout.isatty():
        console.print(_draw(look(), console.width))
    else:
        with suppress(KeyboardInterrupt), Live(console=console, auto_refresh=False) as screen:
            while True:
                screen.update(_draw(look(), console.width), refresh=True)
                time.sleep(REDRAW_S)


def _draw(sessions: list[live.Running], width: int) -> RenderableType:
    if not sessions:
        return Text("No guarded session is running. `mcp-cost doctor` says why, if one should be.")
    rows: list[list[str | Text]] = [
        [
            session.view.state.session[:8],
            words.folder(session.view.state.project),
            *(_standing(session.gauges[key]) for key in ("session_usd", "step_usd", live.RATE)),
            session.pace,
            _time_left(session),
        ]
        for session in sessions
    ]
    shared = [
        Text.assemble(f"All sessions {_SHARED[key]}: ", _standing(gauge))
        for key, gauge in sessions[0].gauges.items()
        if key == "day_usd" or (key in _SHARED and gauge.limit is not None)
    ]
    return Group(tables.table(_COLUMNS, rows, width), Text(), *shared, Text(ESTIMATE_NOTE))


def _standing(gauge: Gauge) -> Text:
    used = gauge.row.show(gauge.used).removesuffix("/min")
    if gauge.limit is None:
        return Text(used)
    limit = gauge.row.show(gauge.limit).removesuffix("/min").removesuffix(".00")
    share = gauge.used / gauge.limit if gauge.limit else 1
    return Text(f"{used}/{limit}", "red" if share >= 0.9 else "yellow" if share >= 0.6 else "")


def _time_left(session: live.Running) -> Text:
    if session.state != "enforce":
        word = {"observe": "observing"}.get(session.state, session.state)
        return Text(word, "red" if word == "stopped" else "yellow")
    if session.runway is None:
        return Text("-")
    left_ms, key = session.runway
    return Text(f"{clock.show_duration(left_ms)} ({LIMITS[key].title})")
