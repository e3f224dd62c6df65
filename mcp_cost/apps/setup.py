"""Putting mcp-cost into an app, for good or for one job. Each app has its own `Setup`."""

from __future__ import annotations

import compileall
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

import mcp_cost
from mcp_cost.apps import App
from mcp_cost.core.events import Abilities
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding
from mcp_cost.paths import Paths, plugin_root

PLUGIN_FILES = (
    *(".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"),
    *("agents", "hooks", "skills", "constraints.txt", "pyproject.toml", "config.schema.json"),
)
_MANIFEST, _HOOKS = ".claude-plugin/plugin.json", "hooks/hooks.json"
_PACKAGE = Path(mcp_cost.__file__).parent
# What may stand before a program that is sure to be run.
_BEFORE_A_PROGRAM = r"(.*/)?(env|exec|nice|nohup|npx|stdbuf|time|timeout)|-.*|\w+=.*|\d[\d.]*[smh]?"


class Launch(NamedTuple):
    """What `run` is about to start. It is put to each app in turn."""

    command: Sequence[str]
    env: Mapping[str, str]
    plugin: str  # The folder that holds `hooks/run.sh`. It outlasts the job.
    tools: bool  # Whether the model is to have the MCP server.
    # Under `--proxy`: given a provider and its base URL, the URL that leads there by the proxy.
    route: Callable[[str, str], str] | None = None

    def arguments_of(self, app: App) -> list[str] | None:
        """Its arguments, if the command is plainly this app or a shell line that begins with it."""
        words = list(self.command)
        if re.fullmatch(r"(.*/)?(ba|da|z)?sh -\w*c", " ".join(words[:2])) and words[2:]:
            lexer = shlex.shlex(
                words[2].strip().partition("\n")[0], posix=True, punctuation_chars=True
            )
            lexer.whitespace_split = True
            try:
                words = [*takewhile(lambda word: not word or word.strip("();<>|&"), lexer)]
            except ValueError:
                return None
        words = [*dropwhile(lambda word: re.fullmatch(_BEFORE_A_PROGRAM, word), words)]
        return words[1:] if words and app.is_program(words[0]) else None


class Running(NamedTuple):
    """A session that its app lists."""

    pid: int
    session: str
    started_ms: int
    busy: bool  # It has begun a turn, which it does only after its first hooks.
    transcript: str  # A pattern for `glob`.


class Listing(Protocol):
    """The module `running` of an app that lists its sessions even when it loads no hooks."""

    def folder(self, env: Mapping[str, str]) -> str: ...

    def sessions(self, folder: str, /) -> Iterable[Running]: ...

    def way_round(
        self, arguments: Sequence[str], env: Mapping[str, str], cwd: str, proxy_url: str
    ) -> str:
        """Why the requests of such a process would not reach the proxy."""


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

    def abilities(self, last: Abilities | None) -> Abilities:
        """What it can do here, under this login. `last` is what its last session could."""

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


def job_plugin(paths: Paths, *, tools: bool) -> Path:
    """The plugin as a job loads it: this very code, and by default no MCP server to wait for.

    It is named by its content, so that jobs share it and it never changes under one that runs.
    """
    files = _job_files(tools=tools)
    name = f"{zlib.crc32(repr((_PACKAGE, files)).encode()):08x}"
    target = Path(paths.state("jobs", f"plugin-{name}"))
    if not target.exists():
        os.makedirs(paths.home, mode=0o700, exist_ok=True)
        draft = target.with_suffix(f".{os.getpid()}.tmp")
        for relative, data in files.items():
            (draft / relative).parent.mkdir(parents=True, exist_ok=True)
            (draft / relative).write_bytes(data)
        (draft / "hooks/mcp-cost").chmod(0o700)
        (draft / "mcp_cost").symlink_to(_PACKAGE)  # A copy would have to be compiled again.
        try:
            draft.rename(target)
        except OSError:
            shutil.rmtree(draft)
            if not target.exists():  # If it does, another job was quicker.
                raise
    return target


def _job_files(*, tools: bool) -> dict[str, bytes]:
    source = Path(plugin_root())
    manifest = json.loads((source / _MANIFEST).read_bytes())
    hooks = json.loads((source / _HOOKS).read_bytes())
    del hooks["hooks"]["SessionEnd"]  # `run` has the guard loaded already, and does this itself.
    chosen = [*source.glob("hooks/*"), *source.glob("skills/*/SKILL.md")]
    if tools:
        chosen += source.glob("agents/*.md")
    else:
        del manifest["mcpServers"]
        chosen = [path for path in chosen if not _is_for_the_model(path)]
    return {
        **{path.relative_to(source).as_posix(): path.read_bytes() for path in sorted(chosen)},
        _MANIFEST: json.dumps(manifest).encode(),
        _HOOKS: json.dumps(hooks).encode(),
        "hooks/python": os.fsencode(f"{sys.executable}\n"),
    }


def _is_for_the_model(path: Path) -> bool:
    """Such a skill calls the server's tools. The others are the guard's slash commands."""
    return path.suffix == ".md" and b"disable-model-invocation: true" not in path.read_bytes()
