"""Each released format opens whole, and a session of an earlier release loses no charge."""

import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest

from mcp_cost import clock
from mcp_cost.ledger import db as store
from mcp_cost.ledger import folders, sums
from tests.support import lines, released
from tests.support.home import DATA

SUMS = """SELECT slot, project, model, sum(cost), sum(input), sum(output), sum(cache_read),
    sum(cache_write), sum(requests) FROM slot_sums GROUP BY 1, 2, 3"""


@pytest.mark.parametrize(("number", "cost"), [(1, 6_620_000), (2, 67_747_580)])
def test_old_rows_keep_their_totals_and_join_their_repositories(home, number, cost):
    script, folder = (DATA / f"ledger-format-{number}.sql").read_text(), f"{home.project}/backend"
    (home.project / ".git").mkdir()
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db:
        db.executescript(script.replace("/home/user/project", folder))
        rows, summed = db.execute("SELECT * FROM charges").fetchall(), db.execute(SUMS).fetchall()
    assert store.is_sound(home.db, home.paths.ledger)
    assert [row[:22] for row in home.db.execute("SELECT * FROM charges")] == rows
    assert home.db.execute(SUMS).fetchall() == summed
    assert home.db.execute("SELECT DISTINCT app, payer FROM charges").fetchall() == [
        ("claude-code", "unknown")
    ]
    assert folders.projects(home.db)[folder] == str(home.project)
    assert sums.period(home.db, 0, clock.FOREVER_MS) == cost
    home.db.execute("DELETE FROM charges")
    assert not home.db.execute("SELECT * FROM slot_sums WHERE cost OR requests").fetchall()


@pytest.mark.parametrize("commit", released.COMMITS)
def test_a_running_session_of_an_earlier_release_is_told_and_loses_no_charge(home, commit):
    """Its worker has the ledger open while the format changes."""
    command = ["sh", released.unpack(home.root, commit) / "hooks/run.sh", "worker"]
    env, told = {**home.env, "MCP_COST_PYTHON": sys.executable}, []

    def send(worker, name, **fields):
        worker.stdin.write(lines.encode(home.event(name, **fields)))
        told.extend(json.loads(worker.stdout.readline())["user"])

    def request(worker, ticket):
        send(worker, "Request", ticket=ticket, model=lines.MODEL)
        response = {"model": lines.MODEL, "output_tokens": 10_000}
        send(worker, "Response", ticket=ticket, response=response)
        home.append(lines.response(0.1, clock.now_ms()))

    def start():
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, bufsize=0)

    with start() as worker:
        request(worker, "live:1")
        assert (told, home.ledger_usd()) == ([], 0.1)
        request(worker, "live:2")
        assert "ledger cannot be used" in told.pop()
    with start() as worker:
        request(worker, "live:3")
        assert "Update mcp-cost" in told.pop()
    home.scan()
    assert (home.ledger_usd(), store.kept_aside(home.paths.ledger)) == (0.3, [])
