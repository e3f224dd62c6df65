"""Find Claude Code's transcripts, and read each from where the last read stopped."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, cast

from mcp_cost.apps.claude_code import APP, contract
from mcp_cost.apps.claude_code.history.lines import Lines
from mcp_cost.apps.claude_code.history.records import Loads, recover
from mcp_cost.config import layers
from mcp_cost.errors import UserError
from mcp_cost.fields import object_of, text_of
from mcp_cost.files import read_small
from mcp_cost.ledger import jsonl
from mcp_cost.ledger.history import Bookmark, History, Measured, Stretch, as_title
from mcp_cost.paths import Paths
from mcp_cost.text import printable, storable

_TASKS = "local-agent-mode-sessions"
# Claude Code repeats a title as the file grows, so one is near the end.
_REACH_BYTES = 2**18
_TITLES = (("custom-title", "customTitle"), ("ai-title", "aiTitle"), ("summary", "summary"))


class Transcripts(History):
    app = APP.name
    tells_causes = True

    @cached_property
    def _patterns(self) -> list[str]:
        """From the files and not from a session's settings, as every session shares the ledger."""
        return list(layers.load(Paths(self.env), {})["history_folders"])

    @cached_property
    def _added(self) -> list[str]:
        paths = Paths(self.env)
        return [folder for pattern in self._patterns for folder in _matches(paths, pattern)]

    def counts_toward_limits(self, path: str) -> bool:
        """The desktop app's tasks have config folders of their own, where we are not installed."""
        return _TASKS not in path or path.startswith(tuple(self._added))

    def is_slow_to_find(self) -> bool:
        return any("**" in pattern for pattern in self._patterns)

    def folders(self) -> list[str]:
        """Claude Code's own, those that `history_folders` adds, and the desktop app's."""
        own = Paths(self.env).transcript_dirs
        return list(dict.fromkeys([*own, *self._added, *_of_desktop_tasks(self.env)]))

    def find(self, folders: Iterable[str]) -> Iterator[str]:
        return find(folders)

    def of_session(self, session: str, transcript: str) -> list[str]:
        return of_session(transcript) if transcript else []

    def read(self, path: str, bookmark: Bookmark) -> Stretch | None:
        return self._with_regions(read_stretch(path, bookmark))

    def read_quickly(self, path: str, bookmark: Bookmark) -> Stretch | None:
        from mcp_cost.apps.claude_code.history import quick  # It needs the installed packages.

        return self._with_regions(read_stretch(path, bookmark, quick.decode, quick.QuickLines))

    def _with_regions(self, stretch: Stretch | None) -> Stretch | None:
        if stretch:
            contract.add_regions(stretch.facts, self._app_env)
        return stretch

    @cached_property
    def _app_env(self) -> dict[str, str]:
        return contract.with_settings(self.env)

    def read_sizes(self, path: str, bookmark: Bookmark, quickly: bool) -> Measured | None:
        from mcp_cost.apps.claude_code.history import sizes  # Its patterns are slow to compile.

        loads: Loads = json.loads
        if quickly:
            from mcp_cost.apps.claude_code.history.one_pass import loads
        stretch = read_stretch(path, bookmark, loads, sizes.Sizes)
        return stretch and sizes.measured(stretch, cast(sizes.Sizes, stretch.facts))

    def read_with_sizes(
        self, path: str, bookmark: Bookmark
    ) -> tuple[Stretch | None, Measured | None]:
        if bookmark.offset:
            return self.read_quickly(path, bookmark), None
        from mcp_cost.apps.claude_code.history import one_pass

        stretch = read_stretch(path, bookmark, one_pass.decode, one_pass.Both)
        return self._with_regions(stretch), stretch and one_pass.take_sizes(stretch)

    def title(self, session: str, transcript: str) -> str:
        return title(transcript)

    def warnings(self) -> list[str]:
        return [
            f"{printable(pattern)} in history_folders matches no folder with projects/"
            for pattern in self._patterns
            if not _matches(Paths(self.env), pattern)
        ]


def _of_desktop_tasks(env: Mapping[str, str]) -> Iterator[str]:
    """Only each task's `projects`: the `audit.jsonl` beside it repeats the same requests."""
    home = Paths(env).user_home
    for data in (
        os.path.join(home, "Library", "Application Support"),
        env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"),
        env.get("APPDATA") or os.path.join(home, "AppData", "Roaming"),
        os.path.join(
            env.get("LOCALAPPDATA") or os.path.join(home, "AppData", "Local"),
            *("Packages", "Claude_pzs8sxrjxfjjc", "LocalCache", "Roaming"),  # The store's build.
        ),
    ):
        for tasks in (os.path.join(data, name, _TASKS) for name in ("Claude", "Claude-3p")):
            if os.path.isdir(tasks):
                import glob

                for account in ("*/*", "*/*/agent"):
                    pattern = os.path.join(glob.escape(tasks), account, "*", ".claude", "projects")
                    yield from sorted(glob.glob(pattern))


def _matches(paths: Paths, pattern: str) -> list[str]:
    """The `projects` folder of each config folder that the pattern names."""
    import glob  # Few people need it, and every command hook would pay for it.

    named = [paths.absolute(pattern)]
    if not os.path.isdir(named[0]):  # A real name may hold brackets.
        home = glob.escape(paths.user_home)
        named = sorted(glob.glob(paths.absolute(pattern, home), recursive=True))
    found = []
    for folder in map(os.path.normpath, named):
        inner = os.path.join(folder, "projects")
        if os.path.isdir(inner):
            found.append(inner)
        elif os.path.basename(folder) == "projects" and os.path.isdir(folder):
            found.append(folder)
    return found


def find(folders: Iterable[str]) -> Iterator[str]:
    # People link Claude Code's `memory` folder to their notes, which may be vast.
    return jsonl.find(folders, (".jsonl", ".jsonl.record"), unfollowed="memory")


def of_session(transcript: str) -> list[str]:
    """A session's main transcript and its agents' files."""
    return [transcript, *find([transcript.removesuffix(".jsonl")])]


def read_stretch(
    path: str, bookmark: Bookmark, loads: Loads = json.loads, collector: type[Lines] = Lines
) -> Stretch | None:
    def collect(lines: Iterable[bytes], cursor: dict[str, Any], mtime_ms: int) -> Lines:
        at_start = not cursor
        facts = collector(*_owner(path), cursor, mtime_ms)
        facts.add_lines(lines, loads)
        if facts.agent and at_start:
            _add_agent_type(path, facts)
        return facts

    return jsonl.read(path, bookmark, collect)


def _owner(path: str) -> tuple[str, str]:
    """The session and agent that a file's place implies, for lines that name neither."""
    *folders, name = storable(path).split(os.sep)
    stem = name.partition(".")[0]
    agent = stem.removeprefix("agent-") if stem.startswith("agent-") else ""
    for depth in range(len(folders) - 1, max(len(folders) - 4, 0), -1):
        if folders[depth] == "subagents":
            return folders[depth - 1], agent or folders[-1]
    return stem, agent


def _add_agent_type(path: str, facts: Lines) -> None:
    try:
        data = read_small(path.removesuffix(".jsonl") + ".meta.json")
        meta = data and json.loads(data)
    except (UserError, ValueError, RecursionError):
        return
    if isinstance(meta, dict) and isinstance(meta.get("agentType"), str):
        facts.agent_types[facts.session, facts.agent] = storable(meta["agentType"][:200])


def title(path: str) -> str:
    """The name that the user gave the session, else Claude Code's, else its first prompt."""
    try:
        return as_title(_title(path)) if os.path.isfile(path) else ""
    except OSError:
        return ""


def _title(path: str) -> str:
    with open(path, "rb") as file:
        head = file.read(_REACH_BYTES).split(b"\n")
        file.seek(max(0, os.fstat(file.fileno()).st_size - _REACH_BYTES))
        lines = [*head, *file.read(_REACH_BYTES).split(b"\n")]
    for kind, field in _TITLES:
        for record in _records(reversed(lines), kind):
            if title := text_of(record, field):
                return title
    for record in islice(_records(head, "user"), 50):
        content = object_of(record, "message").get("content")
        blocks = content if isinstance(content, list) else [{"text": content}]
        text = " ".join(text_of(block, "text") for block in blocks if isinstance(block, dict))
        if text.strip() and not text.startswith("<") and not record.get("isMeta"):
            return text
    return ""


def _records(lines: Iterable[bytes], kind: str) -> Iterator[dict[str, Any]]:
    mark = f'"{kind}"'.encode()
    return (r for line in lines if mark in line for r in recover(line) if r.get("type") == kind)
