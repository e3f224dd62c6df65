"""`doctor`."""

from __future__ import annotations

import sys

import click

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.doctor import checks


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check that limits are being enforced; exit 1 if not."""
    here = Workspace()
    view, findings = checks.examine_from_outside(here.env, here.project, here.now_ms)
    working = checks.enforcing(findings)
    if as_json:
        listed = [finding._asdict() for finding in findings]
        print_json({"enforcing": working, "checks": listed, "config": checks.config(view)})
    else:
        click.echo(checks.render(findings, view))
    sys.exit(0 if working else 1)
