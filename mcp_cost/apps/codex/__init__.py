"""All that knows Codex: its hooks' payloads, its rollout files, its config."""

import os
from collections.abc import Mapping

from mcp_cost.apps import App, Tampering
from mcp_cost.paths import Paths

SCRIPT, SERVER = "hooks/codex.sh", "mcp-cost"
EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreModelRequest", "PostModelRequest", "PreToolUse"),
    *("PostToolUse", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"),
)
_OFF = r"\bhooks\s*=\s*false|trusted_hash|hooks\.state|codex\.sh"
_UNGUARDED = (
    r" (--ignore-user-config|--disable[ =]\w*hooks|features disable \w*hooks) "
    r"| (-c ?|--config[ =])(features\.\w*)?hooks\b"
)


def home(env: Mapping[str, str]) -> str:
    return Paths(env).absolute(env.get("CODEX_HOME") or "~/.codex")


def settings_files(env: Mapping[str, str], project: str) -> list[str]:
    folders = (home(env), os.path.join(project, ".codex"))
    names = ("config.toml", "hooks.json")
    return [os.path.join(folder, name) for folder in folders for name in names]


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
    tampering=Tampering(("Bash",), ("apply_patch",), _OFF, _UNGUARDED),
)
