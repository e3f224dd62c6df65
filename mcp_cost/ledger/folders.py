"""The repository of each folder that a session started in. It is kept after the folder has gone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.repositories import clues, repository_of, spelt
from mcp_cost.text import storable


def place(db: Db) -> None:
    """Look up the folders that sessions have started in since the last time."""
    moves = {}
    for path, known in db.execute("SELECT path, repository FROM folders WHERE unchecked"):
        # A worktree that has been removed stays with the repository it was seen to belong to.
        stays = known != path and not os.path.isdir(path)
        moves[path] = known if stays else storable(repository_of(path))
    if moves:
        with Transaction(db):
            query = "SELECT 1 FROM folders WHERE repository = ? AND NOT unchecked"
            is_news = any(not db.execute(query, (one,)).fetchone() for one in set(moves.values()))
            db.executemany(
                "UPDATE folders SET repository = ?2, unchecked = 0 WHERE path = ?1", moves.items()
            )
            if is_news:
                _adopt_strays(db)


def _adopt_strays(db: Db) -> None:
    """Give removed worktrees to the one known repository that their path points to."""
    known = {project for (project,) in db.execute("SELECT DISTINCT repository FROM folders")}
    strays = {project: found for project in known if (found := clues(project))}
    named: dict[str, list[str]] = {}
    for project in known - strays.keys():
        named.setdefault(re.split(r"[/\\]", project)[-1], []).append(project)
    for stray, (name, parent) in strays.items():
        # In `REPO/worktrees/X` sessions start in X, and in `worktrees/REPO/X` below REPO.
        is_worktree = db.execute("SELECT 1 FROM folders WHERE path = ?", (stray,)).fetchone()
        owners = named.get(name) or ([parent] if is_worktree and parent in known else [])
        if len(owners) == 1:
            db.execute("UPDATE folders SET repository = ? WHERE repository = ?", (owners[0], stray))


def projects(db: Db) -> dict[str, str]:
    """Each folder's project."""
    place(db)
    return dict(db.execute("SELECT path, repository FROM folders").fetchall())


def project_of(db: Db, folder: str) -> str:
    place(db)
    row = db.execute(
        "SELECT repository FROM folders WHERE path = ?", (storable(folder),)
    ).fetchone()
    return str(row[0]) if row else storable(repository_of(folder))


def are_one(db: Db, folder: str, other: str) -> bool:
    """Whether two folders are in the same project."""
    return folder == other or project_of(db, folder) == project_of(db, other)


def within(roots: Iterable[str]) -> tuple[str, list[str]]:
    """A query for the known folders in or under the roots, or whose repository is; its values."""
    spellings = sorted({storable(s) for root in roots for s in _spellings(root)})
    one = "SELECT path FROM folders WHERE {0} = ? OR {0} >= ? AND {0} < ?"
    queries = [one.format(column) for _ in spellings for column in ("path", "repository")]
    values = []
    for root in spellings:
        stem = root.rstrip(os.sep)
        values += [root, stem + os.sep, stem + chr(ord(os.sep) + 1)] * 2
    return " UNION ".join(queries) or "SELECT NULL", values


def is_within(db: Db, folder: str, roots: Iterable[str]) -> bool:
    """The same rule, for one folder that the ledger need not know."""
    places = [os.path.join(place, "") for place in (folder, project_of(db, folder))]
    starts = tuple(os.path.join(s, "") for root in roots for s in _spellings(root))
    return any(place.startswith(starts) for place in places)


def _spellings(root: str) -> tuple[str, str]:
    return spelt(os.path.normpath(root)), spelt(os.path.realpath(root))
