"""The store under crashes, contention and damage."""

import contextlib
import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess

import pytest

from mcp_cost import clock
from mcp_cost.guard import faults
from mcp_cost.ledger import db as store
from tests.support import lines
from tests.support.home import DATA, REPO
from tests.support.relay import Relay
from tests.support.worker import Worker


@pytest.mark.parametrize("room", [0, 60_000, 330_000])
@pytest.mark.thorough(first=1)
def test_on_a_full_disk_the_session_is_still_guarded_and_the_user_is_told(home, room):
    home.configure(limits={"session_usd": 2}, on_error="allow")
    worker = Worker(home, "s", lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    refusals = [worker.request(number, 0.1) for number in range(22)]
    worker.close()
    assert refusals.index(refusals[-1]) == 20
    assert sum("The ledger cannot be used" in text for text in worker.told) == 1


def unusable(home, how):
    home.scan()
    if how == "newer":
        home.db.execute("PRAGMA user_version = 99")
    elif how == "locked":
        home.db.execute("BEGIN EXCLUSIVE")
    else:
        home.db.close()
        os.remove(home.paths.ledger)
        os.mkdir(home.paths.ledger)


@pytest.mark.parametrize("how", ["newer", "locked", "not a file"])
@pytest.mark.parametrize(("on_error", "requests"), [("allow", 2), ("block", 0)])
def test_without_a_usable_store_on_error_decides(home, monkeypatch, how, on_error, requests):
    monkeypatch.setattr(faults, "LOCK_WAIT_S", 0.05)
    home.configure(on_error=on_error, limits={"session_usd": 1})
    unusable(home, how)
    relay = Relay(home)
    assert relay.spend_until_stopped(0.4) == requests
    assert "The ledger cannot be used" in relay.for_user[0]
    assert "database is locked" not in str(relay.for_user)
    assert "session_usd" in relay.command("status")
    assert store.kept_aside(home.paths.ledger) == []


def test_what_was_spent_while_the_store_was_away_is_booked_when_it_returns(home, monkeypatch):
    monkeypatch.setattr(faults, "LOCK_WAIT_S", 0.05)
    relay = Relay(home)
    relay.request(0.4)
    home.db.execute("BEGIN EXCLUSIVE")
    relay.request(0.4)
    home.db.rollback()
    relay.now_ms += 2 * clock.MINUTE_MS
    relay.request(0.4)
    assert home.ledger_usd() == 1.2


def test_a_command_hook_guards_from_the_transcript_on_a_read_only_file_system(home):
    home.limit(session_usd=1)
    home.append(lines.response(2, clock.now_ms()))
    home.scan()
    home.db.close()
    read_only = 'mount --bind "$1" "$1" && mount -o remount,ro,bind "$1"'
    read_only += ' && exec sh "$2" hook claude-code PostToolBatch'
    done = subprocess.run(
        [
            "unshare",
            "-m" if os.geteuid() == 0 else "-rm",
            "sh",
            "-c",
            read_only,
            "-",
            home.state,
            REPO / "hooks/run.sh",
        ],
        input=json.dumps(home.event("PostToolBatch")),
        env=home.env,
        capture_output=True,
        text=True,
    )
    answer = json.loads(done.stdout)
    assert "$2.00 of $1.00" in answer["stopReason"]
    assert "The ledger cannot be used" in answer["systemMessage"]


@pytest.mark.parametrize("start", [0, 4096 * 3])
def test_a_damaged_ledger_is_kept_aside_and_rebuilt(home, start):
    home.limit(session_usd=1)
    home.append(lines.response(2, clock.now_ms()))
    home.scan()
    home.db.close()
    with open(home.paths.ledger, "r+b") as file:
        file.seek(start)
        file.write(random.Random(0).randbytes(4096 * 20))
    damaged = (home.state / "ledger.db").read_bytes()
    answer = home.hook("UserPromptSubmit", prompt="go")
    (aside,) = store.kept_aside(home.paths.ledger)
    assert aside in answer["systemMessage"]
    assert "$2.00 of $1.00" in answer["reason"]
    assert (home.state / aside).read_bytes() == damaged


def test_the_terminal_refuses_a_newer_ledger_and_leaves_it_alone(home):
    unusable(home, "newer")
    done = home.cli("status")
    assert (done.returncode, "written by a newer mcp-cost" in done.stderr) == (2, True)
    assert home.cli("doctor").returncode == 1
    assert home.db.execute("PRAGMA user_version").fetchone() == (99,)


def test_a_migration_applies_whole_or_not_at_all(home, monkeypatch):
    home.append(lines.response(2))
    home.scan()
    migrations = shutil.copytree(store.MIGRATIONS, home.root / "migrations")
    step = migrations / f"{store.VERSION + 1:04}/next.sql"
    step.parent.mkdir()
    monkeypatch.setattr(store, "MIGRATIONS", str(migrations))
    monkeypatch.setattr(store, "VERSION", store.VERSION + 1)
    step.write_text("CREATE TABLE later (x);\nNOT SQL;\n")
    with pytest.raises(sqlite3.OperationalError):
        store.connect(home.paths.ledger, 0)
    step.write_text("CREATE TABLE later (x);\n")
    assert store.connect(home.paths.ledger, 0).execute("SELECT * FROM later").fetchall() == []
    assert home.ledger_usd() == 2
    assert home.db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_first_format_ledger_opens_whole(home):
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db:
        db.executescript((DATA / "ledger-format-1.sql").read_text())
    assert store.is_sound(home.db, home.paths.ledger)
    totals = home.json("report")["totals"]
    assert (totals["requests"], totals["usd"], totals["unitemised_usd"]) == (3, 0.0662, 0.062)
