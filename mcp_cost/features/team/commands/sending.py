"""`team sync`, and the courier for PostgreSQL."""

from __future__ import annotations

import json
import sys
import time

import click

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.errors import UserError
from mcp_cost.features.team import link, outbox, rounds, routes, words
from mcp_cost.features.team import queries as rows


@click.command()
@json_option
def sync(as_json: bool) -> None:
    """Send this machine's unsent charges now; exit 1 if any are left."""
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
        began_ns = time.time_ns()
        with rounds.backend_of(route) as backend:
            rounds.deliver(here.db, here.paths, route.id, backend, here.prices, clock.now_ms)
        rounds.conclude(here.db, route, began_ns)
        known, unsent = link.load(here.db, route.id), outbox.unsent(here.db, route.id)
        refusals = [job.answer["why"] for job in unsent if job.answer]
        problem = known.outage or next(iter(refusals), known.refusal) or None
        amount = outbox.unsent_amount(here.db, route.id)
        results.append(
            {"budget": route.name, "unsent": words.figure(amount, route.unit), "problem": problem}
        )
        if not as_json:
            state = f"{words.show(amount, route.unit)} is unsent" if unsent else "all is sent"
            click.echo(f"The {route.title}: {state}{f' ({problem})' if problem else ''}.")
    if as_json:
        print_json({"budgets": results})
    sys.exit(1 if any(result["unsent"] for result in results) else 0)


@click.command("courier", hidden=True)
def run_courier() -> None:
    """What the guard starts. It is told the route that the session has pinned."""
    orders = json.load(sys.stdin)
    rounds.attend(routes.to_postgres(orders["url"], orders["budget"]), orders.get("bell"))
