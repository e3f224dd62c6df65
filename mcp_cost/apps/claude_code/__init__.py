"""All that knows Claude Code: its payloads, its relay's worker, its transcripts, its install."""

import os
from collections.abc import Mapping

from mcp_cost.apps import App
from mcp_cost.paths import Paths


def settings_files(env: Mapping[str, str], project: str) -> list[str]:
    paths = Paths(env)
    return [
        os.path.join(paths.claude_dir, "settings.json"),
        os.path.join(project, ".claude", "settings.json"),
        os.path.join(project, ".claude", "settings.local.json"),
        os.path.join(paths.managed_dir, "managed-settings.json"),
    ]


APP = App(
    "claude-code",
    "Claude Code",
    "claude",
    ("CLAUDECODE",),
    "CLAUDE_CODE_SESSION_ID",
    package="@anthropic-ai/claude-code",
    settings_files=settings_files,
)
