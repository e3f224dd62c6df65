"""The folders whose transcripts are counted."""

from __future__ import annotations

import os
from collections.abc import Iterator

from mcp_cost.apps.claude_code.history.transcripts import find
from mcp_cost.config import layers
from mcp_cost.paths import Paths


def transcripts(paths: Paths) -> Iterator[str]:
    return find(folders(paths))


def folders(paths: Paths) -> list[str]:
    """Claude Code's own `projects` folders, then those that `history_folders` adds."""
    added = [folder for pattern in patterns(paths) for folder in matches(paths, pattern)]
    return list(dict.fromkeys([*paths.transcript_dirs, *added]))


def patterns(paths: Paths) -> list[str]:
    """From the files and not from a session's settings, since every session shares the ledger."""
    return list(layers.load(paths, {})["history_folders"])


def matches(paths: Paths, pattern: str) -> list[str]:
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
