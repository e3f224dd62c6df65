"""Judge tool calls and changes to Claude Code's settings."""

from __future__ import annotations

import json
import os

from mcp_cost.core.events import SettingsChange, ToolCall
from mcp_cost.errors import UserError
from mcp_cost.features.tamper import rules
from mcp_cost.files import read_small
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger.view import View


class Tamper(Part):
    def on_event(self, turn: Turn) -> None:
        if isinstance(turn.event, SettingsChange):
            _on_config_change(turn, turn.event)

    def on_tool(self, turn: Turn, call: ToolCall) -> None:
        if reason := rules.objection(call.tool, call.input, _places(turn)):
            advice = "For more budget, call request_budget or ask the user."
            turn.deny("tamper", f"Denied: {reason}. {advice}")

    def watched_calls(self, view: View) -> str:
        return rules.suspects(_guarded(view))


def _on_config_change(turn: Turn, change: SettingsChange) -> None:
    path = change.path
    if change.source in ("policy_settings", "skills") or not _switches_hooks_off(path):
        return
    reason = (
        f"disableAllHooks in {path} is ignored while this session runs, because it would lift "
        "the spending limits. It will apply to the next session unless you remove it."
    )
    if turn.deny("disableAllHooks", reason):
        turn.tell_user(reason)


def _switches_hooks_off(settings_file: str) -> bool:
    try:
        data = read_small(settings_file) or b"{}"
    except UserError:
        return True  # Padding a file past our limit must not get it through.
    try:
        return bool(json.loads(data).get("disableAllHooks"))
    except (ValueError, AttributeError, RecursionError):
        return b"disableAllHooks" in data  # Claude Code may read what we cannot.


def _places(turn: Turn) -> rules.Places:
    paths, project = turn.paths, turn.state.project
    variables = {
        "HOME": paths.user_home,
        "CLAUDE_CONFIG_DIR": paths.claude_dir,
        "MCP_COST_HOME": paths.home,
    }
    folders = [*paths.claude_dirs, os.path.join(project, ".claude"), paths.managed_dir]
    return rules.Places(turn.event.cwd or project, variables, _guarded(turn), folders)


def _guarded(view: View) -> list[str]:
    paths = view.paths
    is_inside = (view.state.project + os.sep).startswith(paths.home + os.sep)
    own = (
        [paths.config, paths.ledger] if is_inside else [paths.home]
    )  # The project is ordinary work.
    return [*own, *paths.managed, paths.installed_plugin]


PART = Tamper()
