"""Judge tool calls, settings changes and budget dialogs."""

from __future__ import annotations

import json
import os

from mcp_cost.budget import grants
from mcp_cost.budget.state import HOOKS
from mcp_cost.errors import UserError
from mcp_cost.fields import text_of
from mcp_cost.files import read_small
from mcp_cost.guard import parts, requests, spawns
from mcp_cost.guard.turn import OWN_SERVER, OWN_TOOL_PREFIX, Turn
from mcp_cost.policy import tamper
from mcp_cost.store import guards


def on_tool(turn: Turn) -> None:
    state, tool, given = turn.state, turn.text("tool_name"), turn.mapping("tool_input")
    if tool.startswith(OWN_TOOL_PREFIX):
        guards.note_call(turn.db, turn.text("tool_use_id"), state.session, turn.agent, turn.now_ms)
    if tool in ("CronCreate", "ScheduleWakeup"):
        scheduled = requests.schedule_fingerprint(text_of(given, "prompt"))
        state.scheduled = [*state.scheduled[-99:], scheduled]
    if tool == "WebSearch" and state.stop and turn.stance == "enforce":
        turn.answer.deny = state.stop.text  # It makes a request that nothing else can gate.
        return
    if (reason := tamper.objection(tool, given, _places(turn))) and turn.deny(
        "tamper",
        f"Denied: {reason}. For more budget, call request_budget or ask the user.",
    ):
        return
    parts.ask(turn, lambda part: part.on_tool(turn))
    if tool in ("Agent", "Task") and state.way == HOOKS and not turn.answer.deny:
        spawns.admit(turn, text_of(given, "subagent_type"), text_of(given, "model"))


def on_config_change(turn: Turn) -> None:
    path = turn.text("file_path")
    if turn.text("source") in ("policy_settings", "skills") or not _switches_hooks_off(path):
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


def on_dialog(turn: Turn) -> None:
    """Only Claude Code can say that the user accepted; a row in the store could be forged."""
    state = turn.state
    if turn.text("mcp_server_name") != OWN_SERVER or state.nested:
        return
    if turn.name == "Elicitation":
        if asked := grants.read_question(turn.text("message")):
            state.asked = [*state.asked[-9:], list(asked)]
    elif state.asked:
        # An answer does not name its question, so with several open it buys the least.
        accepted = turn.text("action") == "accept"
        asked_for = (min if accepted else max)(state.asked, key=lambda entry: entry[1])
        state.asked.remove(asked_for)
        if accepted:
            turn.log(
                "grant", asked_for[0], f"Agreed to raise {asked_for[0]} past its ceiling.", "user"
            )
            state.approved[asked_for[0]] = max(asked_for[1], state.approved.get(asked_for[0], 0))


def _places(turn: Turn) -> tamper.Places:
    paths, project = turn.paths, turn.state.project
    variables = {
        "HOME": paths.user_home,
        "CLAUDE_CONFIG_DIR": paths.claude_dir,
        "MCP_COST_HOME": paths.home,
    }
    guarded = [paths.home, *paths.managed, paths.installed_plugin]
    if (project + os.sep).startswith(paths.home + os.sep):
        guarded[:1] = [paths.config, paths.ledger]  # The project itself is ordinary work.
    folders = [*paths.claude_dirs, os.path.join(project, ".claude"), paths.managed_dir]
    return tamper.Places(turn.text("cwd") or project, variables, guarded, folders)
