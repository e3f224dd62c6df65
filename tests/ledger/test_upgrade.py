"""A ledger of the first release, and that release's sessions running on beside newer ones."""

import contextlib
import sqlite3

from mcp_cost import clock
from mcp_cost.ledger import db as store
from mcp_cost.ledger import folders, sums
from tests.support.home import DATA

FIRST_FORMAT = (DATA / "ledger-format-1.sql").read_text()


def test_old_rows_keep_their_totals_and_join_their_repositories(home):
    (home.project / ".git").mkdir()
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db:
        db.executescript(FIRST_FORMAT.replace("/home/user/project", f"{home.project}/backend"))
        before = db.execute("SELECT * FROM charges").fetchall()
    assert store.is_sound(home.db, home.paths.ledger)
    assert home.db.execute("SELECT * FROM charges").fetchall() == [
        (*row, "claude-code", "anthropic", "unknown", 1) for row in before
    ]
    assert folders.projects(home.db) == {f"{home.project}/backend": str(home.project)}
    assert sums.period(home.db, 0, clock.FOREVER_MS, str(home.project)) == 6_620_000
