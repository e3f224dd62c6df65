"""`team`: set up, change and read a team's budget.

The modules that need psycopg are imported inside each command, as it is an optional extra.
"""

from __future__ import annotations

import click

from mcp_cost.features.team.commands import budgets, members, reports, sending


@click.group(
    commands=[
        *(members.init, members.members, members.remove),
        *(budgets.set_budget, budgets.increase, budgets.alert, budgets.freeze, budgets.unfreeze),
        *(reports.status, reports.report, reports.metrics),
        *(sending.sync, sending.run_courier),
    ]
)
def team() -> None:
    """Share one budget across machines."""
