"""What every command starts from: the environment, the clock, the config and the ledger."""

from __future__ import annotations

import gc
import json
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import click

from mcp_cost import clock
from mcp_cost.apps import prices, reading
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.controls import editing, sessions
from mcp_cost.guard.check import View
from mcp_cost.guard.metering import charge_for_the_dead
from mcp_cost.ledger import scan
from mcp_cost.ledger.db import Db, connect
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices
from mcp_cost.text import printable, storable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
session_option = click.option(
    "--session", metavar="ID", help="A session's id, or the start of it. By default, the latest."
)


class Workspace:
    def __init__(self) -> None:
        self.env = os.environ
        self.paths = Paths(self.env)
        self.now_ms = clock.now_ms()
        self.project = storable(os.getcwd())

    @cached_property
    def db(self) -> Db:
        return connect(self.paths.ledger, self.now_ms)

    @cached_property
    def settings(self) -> Settings:
        return layers.load(self.paths, self.env, self.project)

    @cached_property
    def prices(self) -> Prices:
        return prices.load(self.paths, self.settings)

    def warn_of_config_problems(self) -> None:
        for problem in self.settings.problems:
            click.echo(f"mcp-cost: {printable(problem, 400)}", err=True)

    def catch_up(self, readers: scan.Readers | None = None) -> None:
        """Read new transcript lines, with a progress bar on a terminal if there are many."""
        with ExitStack() as stack:
            bars: list[Any] = []

            def show(done: int, total: int) -> None:
                if total >= scan.PARALLEL_FROM_BYTES and sys.stderr.isatty():
                    if not bars:
                        bar = click.progressbar(
                            length=total, label="Reading history", file=sys.stderr
                        )
                        bars.append(stack.enter_context(bar))
                    bars[0].update(done - bars[0].pos)

            gc.disable()  # A scan makes millions of objects, and no cycles.
            stack.callback(gc.enable)
            readers = readers or scan.in_processes
            reading.read_all(
                self.db, self.prices, self.env, self.now_ms, readers=readers, progress=show
            )
        charge_for_the_dead(self.db, self.now_ms)

    def view(self, session: str | None = None) -> View:
        """The named session, else the one the user most likely means."""
        chosen = sessions.choose_session(self.db, self.env, self.project, session)
        return sessions.view_of(self.db, self.paths, self.env, self.now_ms, chosen, self.project)

    def save(self, changes: Mapping[str, Any], done: str) -> None:
        """Change the user's config as a terminal command: a model's tool call may only tighten."""
        by_user = not editing.inside_an_app(self.db, self.env)
        looser = editing.change(self.db, self.paths, changes, self.now_ms, by_user=by_user)
        click.echo(done)
        if looser and any(sessions.is_running(state) for state in sessions.recent_states(self.db)):
            click.echo("A running session keeps its limits until you type /mcp-cost:reload in it.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
