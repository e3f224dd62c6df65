"""Which git repository a folder belongs to, from git's own files: a hook cannot wait for git."""

from __future__ import annotations

import os
import re

from mcp_cost.errors import UserError
from mcp_cost.files import read_small

# A folder of worktrees. They are often removed, and then only the path is left to go by.
_WORKTREES = r"(?:[^/\\]*[-._])?worktrees?|conductor[/\\]workspaces"
_HOME = r"(?:[A-Z]:)?(?:[/\\](?:Users|home)[/\\][^/\\]+|/root|/tmp)?"


def spelt(folder: str) -> str:
    """One spelling for a Windows path, whose drive letter editors give in either case."""
    return folder[0].upper() + folder[1:] if folder[1:3] in (":\\", ":/") else folder


def repository_of(folder: str) -> str:
    """The main work tree of the repository that holds the folder, or else the folder itself.

    For a worktree that is gone from a tool's own folder, it is `worktrees/NAME`: see `clues`.
    """
    folder = spelt(folder)
    main, top = trees_of(folder)
    found = re.match(rf"(.*?)[/\\]({_WORKTREES})([/\\])([^/\\]+)[/\\]?([^/\\]*)", folder)
    if not found or (_is_tree(top) and re.search(rf"[/\\](?:{_WORKTREES})[/\\]", top)):
        return main
    parent, holder, slash, first, second = found.groups()
    above, _, name = parent.rpartition(slash)
    owner, stem = "", re.sub(r"[-._]?worktrees?$", "", holder)
    if holder == ".worktrees":
        owner = parent
    elif holder == "worktrees" and name.startswith("."):  # A tool's folder in the repository.
        owner = above
    elif stem != holder and stem not in ("", "git") and not stem.startswith("."):
        owner = parent + slash + stem
    if owner and not (re.fullmatch(_HOME, owner) or owner == os.path.expanduser("~")):
        return trees_of(owner)[0]
    if _is_tree(top):
        return main
    is_an_id = second and re.fullmatch(r"(?=.*\d)[0-9a-f]{4,8}", first)
    return slash.join([parent, holder, second if is_an_id else first])


def clues(project: str) -> tuple[str, str] | None:
    """If it is only what `repository_of` made of a worktree that is gone: the name that its
    repository may have, and the folder that may be that repository."""
    found = re.fullmatch(rf"(.*)[/\\](?:{_WORKTREES})[/\\]([^/\\]+)", project)
    return (found[2], found[1]) if found and not _is_tree(project) else None


def _is_tree(folder: str) -> bool:
    return os.path.isabs(folder) and os.path.exists(os.path.join(folder, ".git"))


def trees_of(folder: str) -> tuple[str, str]:
    """The top of the main work tree, and of the one that holds the folder."""
    if not os.path.isabs(folder) or "\0" in folder:
        return folder, folder  # Recorded on another system.
    # A repository of dotfiles must not make one project of every loose folder in the home.
    home = os.path.realpath(os.path.expanduser("~"))
    top = spelt(os.path.realpath(folder))
    while top not in (home, os.path.dirname(top)):
        dot_git = os.path.join(top, ".git")
        if os.path.isdir(dot_git):
            return top, top
        if git_folder := _named_in(dot_git, r"\Agitdir: (.+)"):
            return spelt(_main_tree(git_folder) or top), top
        top = os.path.dirname(top)
    return folder, folder


def _main_tree(git_folder: str) -> str:
    """If the git folder is a linked worktree's, the main one. A bare repository is its own."""
    parent = os.path.dirname(git_folder)
    if os.path.basename(parent) != "worktrees" or os.path.isdir(f"{git_folder}/objects"):
        return ""
    git_folder = os.path.dirname(parent)
    if os.path.basename(git_folder) in (".git", ".bare"):
        return os.path.dirname(git_folder)
    return _named_in(os.path.join(git_folder, "config"), r"^\s*worktree = (.+)") or git_folder


def _named_in(path: str, pattern: str) -> str:
    """The folder that one of git's files names. It may be relative to that file."""
    try:
        text = (read_small(path) or b"").decode(errors="replace")
    except UserError:
        return ""
    found = re.search(pattern, text.partition("\0")[0], re.MULTILINE)
    return os.path.realpath(os.path.join(os.path.dirname(path), found[1].strip())) if found else ""
