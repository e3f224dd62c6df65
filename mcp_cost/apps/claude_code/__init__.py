"""All that knows Claude Code: its payloads, its relay's worker, its transcripts, its install."""

import os
from collections.abc import Mapping

from mcp_cost.apps import App, Tampering
from mcp_cost.paths import Paths


def settings_files(env: Mapping[str, str], project: str) -> list[str]:
    paths = Paths(env)
    return [
        os.path.join(paths.claude_dir, "settings.json"),
        os.path.join(project, ".claude", "settings.json"),
        os.path.join(project, ".claude", "settings.local.json"),
        os.path.join(paths.managed_dir, "managed-settings.json"),
    ]


_SET_TO = r"(?![^\w\n]*[=!]=)\W{1,8}"
_OFF = rf"disableAllHooks{_SET_TO}true|mcp-cost@[\w.-]+{_SET_TO}false"
_UNGUARDED = (
    rf" --(bare|safe-mode) | --setting-sources[ =](?!\S*user)| --settings[ =]\S*({_OFF})"
    r"|^ plugins? (disable|uninstall|remove|marketplace (remove|rm)) (.* )?mcp-cost[@ ]"
)

APP = App(
    "claude-code",
    "Claude Code",
    "claude",
    ("CLAUDECODE",),
    "CLAUDE_CODE_SESSION_ID",
    package="@anthropic-ai/claude-code",
    settings_files=settings_files,
    without_hooks="--bare, --safe-mode, a disableAllHooks or allowManagedHooksOnly setting, "
    "or an old Claude Code",
    session_header="x-claude-code-session-id",
    agent_header="x-claude-code-agent-id",
    tunable=True,
    tampering=Tampering(
        ("Bash",),
        ("Write", "Edit", "MultiEdit", "NotebookEdit"),
        _OFF,
        _UNGUARDED,
        "disableAllHooks",
    ),
)
