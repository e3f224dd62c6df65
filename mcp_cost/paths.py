"""Where things live. Plain strings: importing pathlib would slow every fallback hook."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

_MANAGED_FOLDERS = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}
# With any of these, Claude Code takes no settings from Anthropic's servers.
_OTHER_PROVIDER = (
    *("ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_BEDROCK"),
    *("CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)


class Paths:
    """The folders and files that an environment implies."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.user_home = env.get("HOME") or os.path.expanduser("~")
        listed = env.get("CLAUDE_CONFIG_DIR", "")
        # A folder whose own name holds a comma is one folder to Claude Code.
        names = [listed] if os.path.isdir(listed) else [n.strip() for n in listed.split(",")]
        self.claude_dirs = [self.absolute(n) for n in names if n] or [self.absolute("~/.claude")]
        self.claude_dir = self.claude_dirs[0]
        self.transcript_dirs = [os.path.join(folder, "projects") for folder in self.claude_dirs]
        self.home = self.absolute(
            env.get("MCP_COST_HOME") or os.path.join(self.claude_dir, "mcp-cost")
        )
        self.config = self.state("config.json")
        self.refreshed_prices = self.state("prices.json")
        self.ledger = self.state("ledger.db")
        # Outside the home, so that wiping the state does not take the code with it.
        self.installed_plugin = os.path.join(self.claude_dir, "mcp-cost-plugin")
        self.managed_dir = _MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code")
        self.system_limits = os.path.join(self.managed_dir, "mcp-cost.json")
        # Anyone can set the variable, so its file comes first and may only tighten.
        # Claude Code's own managed settings, where they do not come as files in that folder.
        cached = os.path.join(self.claude_dir, "remote-settings.json")
        self.server_settings = [] if any(map(env.get, _OTHER_PROVIDER)) else [cached]
        self.managed_profiles = [
            os.path.join("/Library/Managed Preferences", user, "com.anthropic.claudecode.plist")
            for user in ((env.get("USER", ""), "") if sys.platform == "darwin" else ())
        ]
        self.managed = [*filter(None, [env.get("MCP_COST_MANAGED_FILE")]), self.system_limits]

    def state(self, *names: str) -> str:
        return os.path.join(self.home, *names)

    def absolute(self, path: str, user_home: str = "") -> str:
        if path == "~" or path.startswith(("~/", f"~{os.sep}")):
            path = (user_home or self.user_home) + path[1:]
        return os.path.abspath(path)


def project_config(project: str) -> str:
    return os.path.join(project, ".claude", "mcp-cost.json")


def plugin_root() -> str:
    """The folder with `.claude-plugin/`: inside the package in a wheel, above it in a clone."""
    package = os.path.dirname(os.path.abspath(__file__))
    carried = os.path.join(package, "plugin")
    return carried if os.path.isdir(carried) else os.path.dirname(package)
