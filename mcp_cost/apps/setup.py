"""Putting mcp-cost into an app, for good or for one job. Each app has its own `Setup`."""

from __future__ import annotations

import compileall
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import mcp_cost
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding
from mcp_cost.paths import plugin_root

PLUGIN_FILES = (
    *(".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"),
    *("agents", "hooks", "skills", "constraints.txt", "pyproject.toml", "config.schema.json"),
)


class Launch(NamedTuple):
    """What `run` is about to start. It is put to each app in turn."""

    command: Sequence[str]
    env: Mapping[str, str]
    plugin: str  # The folder that holds `hooks/run.sh`. It outlasts the job.
    tools: bool  # Whether the model is to have the MCP server.


class Setup(Protocol):
    """Made from the environment. What the user can put right is raised as a UserError."""

    def is_here(self) -> bool:
        """Whether the app is on this machine."""

    def is_installed(self) -> bool:
        """Whether its own settings name our hooks, working or not."""

    def install(self, plugin: str) -> list[str]:
        """Add the hooks and server in that folder. Returns what else the user should know."""

    def uninstall(self) -> None:
        """Take out what `install` put in, if it is there."""

    def findings(self, view: View) -> Iterable[Finding]:
        """For `doctor`: whether an installed mcp-cost would run in a session started now."""

    def for_job(self, launch: Launch) -> Launch | str:
        """The launch, changed so that the app is held with no install, or why it cannot be.

        The command may be any program, which may or may not start this app.
        """


def plugin_in_use(view: View) -> str:
    """The folder whose hooks this session runs, or the next one would."""
    installed = view.paths.installed_plugin
    return installed if Path(installed).is_dir() and not isinstance(view, Check) else plugin_root()


def self_test(fault: str | None) -> Finding:
    passed = "a scratch session over its limit was stopped"
    return Finding("self-test", "failure" if fault else "ok", fault or passed)


def copy_plugin(target: Path) -> None:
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
