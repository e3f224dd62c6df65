"""All that knows Codex: its hooks' payloads, its rollout files, its config."""

import os
from collections.abc import Mapping

from mcp_cost.apps import App
from mcp_cost.paths import Paths


def home(env: Mapping[str, str]) -> str:
    return Paths(env).absolute(env.get("CODEX_HOME") or "~/.codex")


def settings_files(env: Mapping[str, str], project: str) -> list[str]:
    folders = (home(env), os.path.join(project, ".codex"))
    return [os.path.join(folder, "config.toml") for folder in folders]


APP = App(
    "codex",
    "Codex",
    "codex",
    ("CODEX_THREAD_ID", "CODEX_SESSION_ID"),
    "CODEX_SESSION_ID",
    package="@openai/codex",
    settings_files=settings_files,
    without_hooks="a Codex that is started by its path, and not by its name",
    session_header="session-id",
    agent_header="thread-id",
)
