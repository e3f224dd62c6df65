"""Copy the plugin into place, and register it with Claude Code."""

from __future__ import annotations

import compileall
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mcp_cost
from mcp_cost.errors import UserError
from mcp_cost.paths import plugin_root

NAME = "mcp-cost"
PLUGIN_ID = f"{NAME}@{NAME}"
PLUGIN_FILES = (
    *(".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"),
    *("agents", "hooks", "skills", "constraints.txt", "pyproject.toml", "config.schema.json"),
)


def install(target: Path) -> None:
    _copy_plugin(target)
    known = [m for m in _listing("marketplace", "list") if m.get("name") == NAME]
    if known and known[0].get("path") != str(target):
        _claude("marketplace", "remove", NAME)  # An earlier install from git, or from elsewhere.
    _claude("marketplace", "add", str(target))
    _claude("install", PLUGIN_ID, "--scope", "user")
    if not any(p.get("id") == PLUGIN_ID and p.get("enabled") for p in _listing("list")):
        _claude("enable", PLUGIN_ID, "--scope", "user")


def uninstall() -> None:
    if any(plugin.get("id") == PLUGIN_ID for plugin in _listing("list")):
        _claude("uninstall", PLUGIN_ID)
    if any(market.get("name") == NAME for market in _listing("marketplace", "list")):
        _claude("marketplace", "remove", NAME)


def _copy_plugin(target: Path) -> None:
    """A whole copy, so that the hooks outlive this package's environment or checkout."""
    source = Path(plugin_root())
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        draft = Path(scratch, "new")
        skipped = shutil.ignore_patterns("__pycache__", "plugin")
        shutil.copytree(Path(mcp_cost.__file__).parent, draft / "mcp_cost", ignore=skipped)
        for name in PLUGIN_FILES:
            (draft / name).parent.mkdir(exist_ok=True)
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(
                source / name, draft / name
            )
        (draft / "hooks/python").write_text(f"{sys.executable}\n", encoding="utf-8")
        compileall.compile_dir(draft / "mcp_cost", ddir=str(target / "mcp_cost"), quiet=2)
        # Two renames, so that a running session is without its hooks for an instant at most.
        if target.exists():
            target.rename(Path(scratch, "old"))
        draft.rename(target)


def _claude(*arguments: str) -> str:
    command = ["claude", "plugin", *arguments]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"`{' '.join(command)}` did not finish in two minutes.") from None
    if done.returncode:
        raise UserError(f"`{' '.join(command)}` failed:\n{done.stderr or done.stdout}")
    return done.stdout


def _listing(*arguments: str) -> list[dict[str, object]]:
    try:
        return [dict(entry) for entry in json.loads(_claude(*arguments, "--json"))]
    except (ValueError, TypeError):
        raise UserError("Claude Code's plugin list cannot be read. Update Claude Code.") from None
