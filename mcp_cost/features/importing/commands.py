"""`import`."""

from __future__ import annotations

import sys
from contextlib import nullcontext, redirect_stdout
from typing import Any

import click

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.config import document, edit, layers
from mcp_cost.config.settings import show_value
from mcp_cost.errors import UserError
from mcp_cost.features.importing import translate
from mcp_cost.features.importing.translate import PROJECT, USER, Plan
from mcp_cost.paths import project_config
from mcp_cost.text import printable


@click.command("import")
@click.option("--apply", is_flag=True, help="Save the changes.")
@json_option
def import_settings(apply: bool, as_json: bool) -> None:
    """Bring settings from cost-guard, governor and ContextGuard."""
    here = Workspace()
    targets = {USER: here.paths.config, PROJECT: project_config(here.project)}
    before = {USER: layers.load(here.paths, {}), PROJECT: layers.load(here.paths, {}, here.project)}
    plan = translate.plan(here.paths, here.project, before)
    changes = [
        {
            "source": entry.source.path,
            "source_key": entry.old_key,
            "file": targets[entry.source.scope],
            "key": entry.key,
            "from": before[entry.source.scope][entry.key],
            "to": entry.value,
        }
        for entry in plan.carried
    ]
    if not as_json:
        _show(plan, changes, here)
    if apply and changes:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            _save(here, plan, targets)
    elif not as_json and plan.sources:
        click.echo("Nothing was changed." + (" Add --apply to save this." if changes else ""))
    if as_json:
        print_json(
            {
                "sources": [{"tool": source.tool, "path": source.path} for source in plan.sources],
                "changes": changes,
                "not_carried": [
                    {"source": entry.source.path, "key": entry.old_key, "reason": entry.reason}
                    for entry in plan.left
                ],
                "notes": plan.notes,
                "applied": apply and bool(changes),
            }
        )


def _show(plan: Plan, changes: list[dict[str, Any]], here: Workspace) -> None:
    lines = []
    if not plan.sources:
        lines.append(
            "No settings of cost-guard, governor or ContextGuard were found in "
            f"{here.paths.claude_dir} or in this project's .claude folder."
        )
    for source in plan.sources:
        own = [change for change in changes if change["source"] == source.path]
        lines += [f"From {source.tool}: {source.path}", *(f"Into {c['file']}" for c in own[:1])]
        for change in own:
            key = change["key"]
            old, new = show_value(key, change["from"]), show_value(key, change["to"])
            effect = f"stays {new}" if old == new else f"{old} -> {new}"
            lines.append(f"  {key}: {effect} ({change['source_key']})")
        left = [entry for entry in plan.left if entry.source is source]
        lines += [*(f"  Not carried over: {e.old_key[:60]}: {e.reason}" for e in left), ""]
    for line in (*lines, *plan.notes):
        click.echo(printable(line, 800))


def _save(here: Workspace, plan: Plan, targets: dict[str, str]) -> None:
    values = {
        scope: {entry.key: entry.value for entry in plan.carried if entry.source.scope == scope}
        for scope in targets
    }
    # Checked first, so that both files change or neither does.
    if values[PROJECT] and (problems := document.read(targets[PROJECT])[1]):
        raise UserError(f"{problems[0]} Nothing was changed; mend that first.")
    if values[USER]:
        here.save(values[USER], f"Saved {printable(targets[USER], 600)}.")
    if values[PROJECT]:
        edit.save(targets[PROJECT], values[PROJECT])
        click.echo(f"Saved {printable(targets[PROJECT], 600)}.")
    now = layers.load(here.paths, here.env, here.project)
    for key, value in {**values[USER], **values[PROJECT]}.items():
        if now[key] != value and now.source(key) != "the limit":
            click.echo(
                f"Here the {now.source(key)} setting keeps {key} at {show_value(key, now[key])}."
            )
    click.echo("Disable the other plugins, or their limits will apply as well.")
