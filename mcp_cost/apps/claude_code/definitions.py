"""Read what the files that define agents and skills say about them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice

from mcp_cost.config.document import load_json
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.paths import Paths
from mcp_cost.text import decode

MOST_AGENT_FILES = 500


def front_matter(path: str) -> dict[str, str]:
    """The one-word fields at the top of a Markdown file; none if it cannot be read."""
    try:
        text = decode(read_small(path) or b"", "replace").replace("\r\n", "\n")
    except UserError:
        return {}
    head = text.partition("\n---")[0] if text.startswith("---") else ""
    field = r"""(?m)^([\w-]+):[ \t]*["']?([^\s"']+)["']?(?:[ \t]+#.*|[ \t]*)$"""
    return dict(re.findall(field, head))


def agent(paths: Paths, project: str, agent_type: str) -> dict[str, str] | None:
    """The definition of a project's, the user's or an installed plugin's agent, if it is found."""
    plugin, _, rest = agent_type.partition(":")
    name = rest.rpartition(":")[2] or agent_type
    roots = _installs(paths, plugin) if rest else _own_roots(paths, project)
    for root in roots:
        for path in islice(_markdown_files(os.path.join(root, "agents")), MOST_AGENT_FILES):
            fields = front_matter(path)
            if fields.get("name", os.path.basename(path)[:-3] if rest else None) == name:
                return fields
    return None


def _own_roots(paths: Paths, project: str) -> Iterator[str]:
    """Claude Code looks in the folder that it started in, and upward to the repository's top."""
    folder, below = project, ""
    while folder not in (below, paths.user_home):
        yield os.path.join(folder, ".claude")
        if os.path.exists(os.path.join(folder, ".git")):
            break
        folder, below = os.path.dirname(folder), folder
    yield paths.claude_dir


def _markdown_files(top: str) -> Iterator[str]:
    for folder, _, names in os.walk(top):
        yield from (os.path.join(folder, name) for name in names if name.endswith(".md"))


def _installs(paths: Paths, plugin: str) -> list[str]:
    try:
        loaded = load_json(os.path.join(paths.claude_dir, "plugins", "installed_plugins.json"))
        return [
            str(install["installPath"])
            for key, installs in (loaded[0]["plugins"] if loaded else {}).items()
            if key.partition("@")[0] == plugin
            for install in installs
        ]
    except (UserError, LookupError, TypeError, AttributeError):
        return []  # The file is Claude Code's own, and its shape may change.
