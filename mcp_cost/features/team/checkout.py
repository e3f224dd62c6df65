"""Which repository and branch a folder is a checkout of."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import lru_cache

from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.text import printable

_REMOTE = r"([\w-][\w.-]*|\[[0-9a-f:]+\])(?:{})/*([^\s?#]+?)(?:\.git)?/*(?:[?#].*)?"
# CI checks out a commit, not a branch. These are GitHub Actions' and GitLab's.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


def repository_name(remote: str) -> str:
    """`host/owner/name`, the same for every way to write a remote. Empty for a local path."""
    scheme, _, rest = remote.strip().lower()[:4000].rpartition("://")
    # Up to the last @ before any query, as a password that was not escaped may hold any character.
    place = re.sub(r"\?[\w-]+=.*", "", rest).rpartition("@")[2]
    if scheme == "file" or (not scheme and rest.startswith(("/", ".", "~"))):
        return ""
    found = re.fullmatch(_REMOTE.format(r"(?::\d*)?/" if scheme else "[:/]"), place)
    return printable(f"{found[1]}/{found[2]}", 256) if found else ""


def repository(folder: str, env: Mapping[str, str]) -> str:
    """By the remote `origin`, or else the first."""
    return _ask_git(folder, frozenset(env.items())) if _git_folder(folder, env) else ""


@lru_cache(maxsize=1)
def _ask_git(folder: str, env: frozenset[tuple[str, str]]) -> str:
    import subprocess

    # In a container the checkout often belongs to another user. This command runs none of it.
    command = ["git", "-c", "safe.directory=*", "-C", folder, "remote", "-v"]
    own = {name: value for name, value in env if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            command, env=own, stdin=subprocess.DEVNULL, capture_output=True, timeout=2
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    remotes = dict(re.findall(r"(?m)^(\S+)\t(.*) \(fetch\)", done.stdout.decode(errors="replace")))
    return repository_name(remotes.get("origin") or next(iter(remotes.values()), ""))


def branch(folder: str, env: Mapping[str, str]) -> str:
    """Read from the file, as it is asked before every request."""
    git_folder = _git_folder(folder, env)
    head = git_folder and _text(os.path.join(git_folder, "HEAD"))
    if not head:
        return ""
    # A repository that keeps its refs in a table has this placeholder.
    if head.startswith("ref: refs/heads/") and head != "ref: refs/heads/.invalid":
        return printable(head.removeprefix("ref: refs/heads/"))
    return printable(next(filter(None, map(env.get, _BRANCH_VARIABLES)), ""))


def _git_folder(folder: str, env: Mapping[str, str]) -> str:
    # A repository of dotfiles must not claim every loose folder in the home.
    while os.path.isabs(folder) and folder != env.get("HOME"):
        path = os.path.join(folder, ".git")
        if os.path.isdir(path):
            return path
        if os.path.isfile(path):  # A worktree or a submodule.
            return os.path.join(folder, _text(path).removeprefix("gitdir: "))
        folder = "" if folder == os.path.dirname(folder) else os.path.dirname(folder)
    return ""


def _text(path: str) -> str:
    try:
        return (read_small(path, 4096) or b"").decode(errors="replace").strip()
    except (UserError, ValueError):
        return ""
