"""All that knows OpenCode: what its plugin tells us, its database and its config."""

import os
from collections.abc import Mapping

from mcp_cost.apps import App, Tampering
from mcp_cost.paths import Paths

# Among those who sell it models:
FREE = ("opencode", "ollama", "lmstudio", "llama.cpp")  # their 0 is a price,
BY_PLAN = "github-copilot"  # and this one bills by plan alone.


def config_folder(env: Mapping[str, str]) -> str:
    return os.path.join(Paths(env).absolute(env.get("XDG_CONFIG_HOME") or "~/.config"), "opencode")


def plugin_file(env: Mapping[str, str]) -> str:
    return os.path.join(config_folder(env), "plugins", "mcp-cost.js")


APP = App(
    "opencode",
    "OpenCode",
    "opencode",
    ("OPENCODE", "OPENCODE_PID"),
    "MCP_COST_OPENCODE_SESSION",  # Our plugin sets it.
    package="opencode-ai",
    settings_files=lambda env, project: [plugin_file(env)],
    without_hooks="--pure",
    session_header="x-opencode-session-id",
    tampering=Tampering(("bash",), ("write", "edit", "apply_patch"), in_arguments=" --pure "),
)
