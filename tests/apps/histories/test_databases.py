"""OpenCode's database, read while it is being written."""

import json
import sqlite3
from contextlib import closing

import pytest

from mcp_cost.apps import reading
from mcp_cost.apps.opencode import history
from tests.support.home import DATA
from tests.support.lines import NOON_MS

SESSION = "ses_d39e5df61ffetouIRyr1yLB4B9"
LATER_MS = max(NOON_MS, 1_798_620_000_000)


@pytest.fixture
def db(home):
    """A channel's database with sessions and no messages, whose writer keeps it open."""
    folder = home.root / "home/.local/share/opencode"
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode-dev.db", isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = OFF")
        db.executescript((DATA / "apps/opencode/branched/opencode.sql").read_text())
        db.execute("DELETE FROM message")
        yield db


def answer(db, n, output, *, done=True, **more):
    at_ms = LATER_MS + 1000 * n
    times = {"created": at_ms, **({"completed": at_ms + 500} if done else {})}
    data = {"role": "assistant", "modelID": "gpt-5.5", "tokens": {"output": output}, "time": times}
    db.execute(
        "INSERT INTO message VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data",
        (f"msg_{n}", SESSION, at_ms, at_ms + 500, json.dumps(data | more)),
    )


def booked(home, field="output"):
    home.scan()
    return [value for (value,) in home.db.execute(f"SELECT {field} FROM charges ORDER BY at_ms")]


def test_a_row_counts_once_its_answer_is_committed(home, db):
    answer(db, 1, 0, done=False)
    answer(db, 2, 20)
    assert booked(home) == [20]
    db.execute("BEGIN IMMEDIATE")
    answer(db, 1, 10)
    assert booked(home) == [20]
    db.execute("COMMIT")
    assert booked(home) == [10, 20]


def test_what_was_undone_stays_paid_and_what_takes_its_place_counts(home, db):
    answer(db, 1, 10)
    home.scan()
    db.execute("DELETE FROM message")
    answer(db, 2, 20)
    assert booked(home) == [10, 20]


def test_a_long_history_is_read_in_stretches_and_only_once(home, db, monkeypatch):
    monkeypatch.setattr(history, "_ROWS_AT_ONCE", 2)
    for n in range(1, 6):
        answer(db, n, n)
    assert booked(home) == [1, 2, 3, 4, 5]
    answer(db, 1, 99)  # OpenCode never does this, so it shows whether the row is read again.
    answer(db, 6, 6)
    assert booked(home) == [1, 2, 3, 4, 5, 6]


def test_version_2_counts_beside_what_it_copied(home, db):
    answer(db, 1, 10)
    db.execute("CREATE TABLE session_v2 AS SELECT * FROM session")
    db.execute("UPDATE session_v2 SET id = 'ses_new', parent_id = ? WHERE id = ?", [SESSION] * 2)
    for n, session in enumerate([SESSION, SESSION, "ses_new"], 1):
        data = {"model": {"id": "gpt-5.5"}, "tokens": {"output": 10 * n}, "time": {"completed": 1}}
        row = (f"other_{n}", session, "assistant", n, LATER_MS + 1000 * n, 0, json.dumps(data))
        db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    assert booked(home, "output || agent || priced") == ["101", "201", "30ses_new1"]


def test_reasoning_is_added_unless_the_total_shows_it_in_the_output(home, db):
    for n, total in enumerate([130, 100]):
        answer(db, n, 0, tokens={"output": 100, "reasoning": 30, "total": total})
    assert booked(home) == [130, 100]


def test_its_own_figure_takes_the_place_of_a_guess_and_of_nothing_else(home, db):
    cases = [
        ("kimi-k3", "opencode", 0.25),
        ("big-pickle", "opencode", 0),
        ("our-own", "gateway", 0),
        ("gpt-5.5", "github-copilot", 0.01),
    ]
    for n, (model, seller, cost) in enumerate(cases):
        answer(db, n, 100_000, modelID=model, providerID=seller, cost=cost)
    assert booked(home, "cost / 1e8") == [0.25, 0, 5, 3]
    assert booked(home, "payer") == ["unknown"] * 3 + ["plan"]


def test_a_damaged_database_is_named_and_the_others_count(home, db):
    answer(db, 1, 10)
    (home.root / "home/.local/share/opencode/opencode.db").write_bytes(b"nonsense" * 200)
    assert booked(home) == [10]
    (warning,) = reading.history_of("opencode", home.env).warnings()
    assert "opencode.db cannot be read" in warning
