"""The repository of each folder that a session started in. It is kept after the folder has gone."""

from __future__ import annotations

import os

from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.repositories import repository_of
from mcp_cost.text import storable


def place(db: Db) -> None:
    """Look up the folders that sessions have started in since the last time."""
    moves = []
    for path, known in db.execute("SELECT path, repository FROM folders WHERE unchecked"):
        # A worktree that has been removed stays with the repository it was seen to belong to.
        stays = known != path and not os.path.isdir(path)
        moves.append((known if stays else storable(repository_of(path)), path))
    if moves:
        with Transaction(db):
            db.executemany("UPDATE folders SET repository = ?, unchecked = 0 WHERE path = ?", moves)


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
