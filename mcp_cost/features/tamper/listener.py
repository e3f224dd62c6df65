"""Judge tool calls, and changes to an app's settings while it runs."""

from __future__ import annotations

import json
import os

from mcp_cost import apps
from mcp_cost.core.events import Event, Request, SettingsChange, ToolCall
from mcp_cost.errors import UserError
from mcp_cost.features.tamper import rules
from mcp_cost.files import read_small
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener


class Tamper(Listener):
    def on_event(self, check: Check) -> None:
        if isinstance(check.event, SettingsChange):
            _on_settings_change(check, check.event)
        elif check.at(Request) and check.state.app in apps.NAMES:
            check.answer.watched_calls.append(rules.suspects(*_places(check)))

    def judge(self, check: Check, event: Event) -> None:
        if not isinstance(event, ToolCall):
            return
        app, places = _places(check)
        if reason := rules.objection(app, event.tool, event.input, places):
            advice = "For more budget, call request_budget or ask the user."
            check.deny("tamper", f"Denied: {reason}. {advice}")


def _on_settings_change(check: Check, change: SettingsChange) -> None:
    path, switch = change.path, apps.named(check.state.app).tampering.live_switch
    if change.source in ("policy_settings", "skills") or not _is_set(switch, path):
        return
    reason = (
        f"{switch} in {path} is ignored while this session runs, because it would lift "
        "the spending limits. It will apply to the next session unless you remove it."
    )
    if check.deny(switch, reason):
        check.tell_user(reason)


def _is_set(switch: str, settings_file: str) -> bool:
    try:
        data = read_small(settings_file) or b"{}"
    except UserError:
        return True  # Padding a file past our limit must not get it through.
    try:
        return bool(json.loads(data).get(switch))
    except (ValueError, AttributeError, RecursionError):
        return switch.encode() in data  # The app may read what we cannot.


def _places(check: Check) -> tuple[apps.App, rules.Places]:
    app, paths, project = apps.named(check.state.app), check.paths, check.state.project
    variables = {name: check.env[name] for name in check.env if name.endswith(("_HOME", "_DIR"))}
    variables.update(HOME=paths.user_home, MCP_COST_HOME=paths.home)
    is_inside = (project + os.sep).startswith(paths.home + os.sep)  # The project is ordinary work.
    ours = [paths.config, paths.ledger] if is_inside else [paths.home]
    ours += [*paths.managed, paths.installed_plugin]
    settings = app.settings_files(check.env, project)
    ours += [path for path in settings if os.path.basename(path).startswith("mcp-cost")]
    return app, rules.Places(check.event.cwd or project, variables, ours, settings)


LISTENER = Tamper()
