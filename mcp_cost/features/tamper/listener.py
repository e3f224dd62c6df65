"""Judge tool calls and changes to Claude Code's settings."""

from __future__ import annotations

import json
import os

from mcp_cost.core.events import Event, Request, SettingsChange, ToolCall
from mcp_cost.errors import UserError
from mcp_cost.features.tamper import rules
from mcp_cost.files import read_small
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Listener


class Tamper(Listener):
    def on_event(self, check: Check) -> None:
        if isinstance(check.event, SettingsChange):
            _on_config_change(check, check.event)
        elif check.at(Request):
            check.answer.watched_calls.append(rules.suspects(_guarded(check)))

    def judge(self, check: Check, event: Event) -> None:
        if not isinstance(event, ToolCall):
            return
        if reason := rules.objection(event.tool, event.input, _places(check)):
            advice = "For more budget, call request_budget or ask the user."
            check.deny("tamper", f"Denied: {reason}. {advice}")


def _on_config_change(check: Check, change: SettingsChange) -> None:
    path = change.path
    if change.source in ("policy_settings", "skills") or not _switches_hooks_off(path):
        return
    reason = (
        f"disableAllHooks in {path} is ignored while this session runs, because it would lift "
        "the spending limits. It will apply to the next session unless you remove it."
    )
    if check.deny("disableAllHooks", reason):
        check.tell_user(reason)


def _switches_hooks_off(settings_file: str) -> bool:
    try:
        data = read_small(settings_file) or b"{}"
    except UserError:
        return True  # Padding a file past our limit must not get it through.
    try:
        return bool(json.loads(data).get("disableAllHooks"))
    except (ValueError, AttributeError, RecursionError):
        return b"disableAllHooks" in data  # Claude Code may read what we cannot.


def _places(check: Check) -> rules.Places:
    paths, project = check.paths, check.state.project
    variables = {
        "HOME": paths.user_home,
        "CLAUDE_CONFIG_DIR": paths.claude_dir,
        "MCP_COST_HOME": paths.home,
    }
    folders = [*paths.claude_dirs, os.path.join(project, ".claude"), paths.managed_dir]
    return rules.Places(check.event.cwd or project, variables, _guarded(check), folders)


def _guarded(view: View) -> list[str]:
    paths = view.paths
    is_inside = (view.state.project + os.sep).startswith(paths.home + os.sep)
    own = (
        [paths.config, paths.ledger] if is_inside else [paths.home]
    )  # The project is ordinary work.
    return [*own, *paths.managed, paths.installed_plugin]


LISTENER = Tamper()
