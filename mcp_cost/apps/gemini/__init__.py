"""All that knows Gemini CLI: its hooks, its chats and its settings."""

import os
import sys
from collections.abc import Mapping

from mcp_cost.apps import App, Tampering
from mcp_cost.paths import Paths


def home(env: Mapping[str, str]) -> str:
    return os.path.join(Paths(env).absolute(env.get("GEMINI_CLI_HOME") or "~"), ".gemini")


def extension(env: Mapping[str, str]) -> str:
    """Hooks in its settings are skipped in a folder that is not trusted. An extension's run."""
    return os.path.join(home(env), "extensions", "mcp-cost")


def settings_files(env: Mapping[str, str], project: str) -> list[str]:
    return [extension(env), *settings(env, project)]


def settings(env: Mapping[str, str], project: str) -> list[str]:
    """Weakest first."""
    is_mac = sys.platform == "darwin"
    system = "/Library/Application Support/GeminiCli" if is_mac else "/etc/gemini-cli"
    return [
        os.path.join(home(env), "settings.json"),
        os.path.join(project, ".gemini", "settings.json"),
        env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or os.path.join(system, "settings.json"),
    ]


APP = App(
    "gemini",
    "Gemini CLI",
    "gemini",
    ("GEMINI_CLI",),
    package="@google/gemini-cli",
    settings_files=settings_files,
    tampering=Tampering(
        ("run_shell_command",),
        ("write_file", "replace"),
        r'hooksConfig[^}]*"(enabled"\s*:\s*false|disabled"\s*:[^]]*mcp-cost)',
        r" (-e|--extensions)[ =](?!.*mcp-cost)|^ extensions? (disable|uninstall) (.* )?mcp-cost ",
    ),
)
