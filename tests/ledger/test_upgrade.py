"""A ledger of the first release, and that release's sessions running on beside newer ones."""

import contextlib
import json
import sqlite3
import subprocess
import sys

from mcp_cost import clock
from mcp_cost.ledger import db as store
from mcp_cost.ledger import folders, sums
from tests.support import lines
from tests.support.home import DATA

FIRST_FORMAT = (DATA / "ledger-format-1.sql").read_text()


def test_old_rows_keep_their_totals_and_join_their_repositories(home):
    (home.project / ".git").mkdir()
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db:
        db.executescript(FIRST_FORMAT.replace("/home/user/project", f"{home.project}/backend"))
        before = db.execute("SELECT * FROM charges").fetchall()
    assert store.is_sound(home.db, home.paths.ledger)
    assert home.db.execute("SELECT * FROM charges").fetchall() == before
    assert folders.projects(home.db) == {f"{home.project}/backend": str(home.project)}
    assert sums.period(home.db, 0, clock.FOREVER_MS, str(home.project)) == 6_620_000


def test_the_first_releases_statements_still_fit_every_table():
    """It inserts and selects by position everywhere but in `sessions`."""
    old, new = sqlite3.connect(":memory:"), store.in_memory()
    old.executescript(FIRST_FORMAT)
    assert new.execute("PRAGMA user_version").fetchone() == (1,)
    for (table,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        then, now = (db.execute(f"PRAGMA table_info({table})").fetchall() for db in (old, new))
        assert (now[: len(then)] if table == "sessions" else now) == then, table


def test_a_session_on_the_first_release_is_still_held_after_the_upgrade(home, first_release):
    """Each command hook opens the ledger afresh, and has no other memory."""
    (home.project / ".git").mkdir()
    backend = home.project / "backend"
    backend.mkdir()
    home.configure(limits={"project_month_usd": 1}, notices={"burn_output_tokens": None})

    def old_hook(name, session=lines.SESSION, **fields):
        done = subprocess.run(
            ["sh", first_release / "hooks/run.sh", "hook", name],
            input=json.dumps({**home.event(name, session, **fields), "cwd": str(backend)}),
            env={**home.env, "MCP_COST_PYTHON": sys.executable},
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout

    def spend(usd, session=lines.SESSION, cwd=backend):
        line = lines.response(usd, clock.now_ms(), session=session, cwd=str(cwd))
        home.append(line, session=session)

    spend(0.4)
    assert "systemMessage" not in old_hook("PostToolBatch")
    assert home.db.execute("PRAGMA application_id").fetchone() == (store.VERSION,)
    spend(0.1)
    assert "systemMessage" not in old_hook("PostToolBatch")
    spend(0.4)
    assert "Stopped at the project" in old_hook("PostToolBatch")
    spend(0.2, "later", home.project / "web")
    assert "ledger" not in old_hook("PostToolBatch", "later")
    assert sums.period(home.db, 0, clock.FOREVER_MS, str(home.project)) == 110_000_000
    assert store.kept_aside(home.paths.ledger) == []
