"""How this user runs `mcp-cost`. An install from the marketplace puts no command on PATH."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping

from mcp_cost.paths import Paths, plugin_root

NAME = "mcp-cost"
NEEDS_WSL = (
    "Enforcing limits needs a Unix shell (sh). On Windows, run Claude Code and mcp-cost inside "
    "WSL. Reports work without it."
)
_LAUNCHER = os.path.join("hooks", NAME)


def can_enforce(env: Mapping[str, str]) -> bool:
    return sys.platform != "win32" and bool(_find("sh", [*os.get_exec_path(env), "/bin"]))


def spelled_out(text: str, env: Mapping[str, str]) -> str:
    """The text, with each `mcp-cost ...` in backticks made a command that exists."""
    if f"`{NAME}" not in text or on_path(env):
        return text
    command = spelling(env)
    return re.sub(rf"`{NAME}(?=\s)", lambda _: f"`{command}", text)


def spelling(env: Mapping[str, str]) -> str:
    """The command's path, as it would be typed."""
    import shlex

    folder, name = os.path.split(installed(env) or launcher())
    return os.path.join(folder if sys.platform == "win32" else shlex.quote(folder), name)


def installed(env: Mapping[str, str]) -> str | None:
    """The command that /mcp-cost:setup, `scripts/install` or pip made, on PATH or not."""
    return _find(NAME, [os.path.dirname(link(Paths(env))), os.path.dirname(sys.executable)]) or None


def on_path(env: Mapping[str, str]) -> bool:
    return bool(_find(NAME, os.get_exec_path(env)))


def launcher(plugin: str | None = None) -> str:
    """The plugin's own copy of the command, which is always there."""
    return os.path.join(plugin or plugin_root(), _LAUNCHER)


def link(paths: Paths) -> str:
    return os.path.join(paths.user_home, ".local", "bin", NAME)


def linked(paths: Paths) -> str:
    """The launcher that the user's command leads to, if it is such a link."""
    target = os.readlink(link(paths)) if os.path.islink(link(paths)) else ""
    return target if target.endswith(os.sep + _LAUNCHER) else ""


def link_to(paths: Paths, target: str) -> None:
    os.makedirs(os.path.dirname(link(paths)), exist_ok=True)
    draft = f"{link(paths)}.{os.getpid()}.tmp"
    os.symlink(target, draft)
    os.replace(draft, link(paths))


def follow_update(paths: Paths) -> None:
    """Claude Code keeps each version of a plugin in a folder of its own, and deletes old ones."""
    versions = os.path.join(paths.claude_dir, "plugins", "cache", "")
    old, new = linked(paths), launcher()
    if old != new and old.startswith(versions) and new.startswith(versions):
        link_to(paths, new)


def _find(name: str, folders: Iterable[str]) -> str:
    """Not `shutil.which`, whose import would slow a hook."""
    file = f"{name}.exe" if sys.platform == "win32" else name
    paths = (os.path.join(folder, file) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), "")
