"""`doctor`."""

from __future__ import annotations

import sys

import click

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.doctor import checks
from mcp_cost.guard import listeners


@click.command()
@click.option("--notify", is_flag=True, help="Also send a test by each notifier.")
@json_option
def doctor(notify: bool, as_json: bool) -> None:
    """Check that limits are being enforced; exit 1 if not."""
    here = Workspace()
    view, findings = checks.examine_from_outside(here.env, here.project, here.now_ms)
    for sent in listeners.gather("send_test", view) if notify else ():
        findings += sent
    working = checks.enforcing(findings)
    if as_json:
        listed = [finding._asdict() for finding in findings]
        print_json({"enforcing": working, "checks": listed, "config": checks.config(view)})
    else:
        click.echo(checks.render(findings, view))
    sys.exit(0 if working else 1)
