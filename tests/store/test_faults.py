"""The store under crashes, contention and damage."""

import contextlib
import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost import clock
from mcp_cost.guard import storage
from mcp_cost.store import db as store
from mcp_cost.store import guards
from tests.support import lines
from tests.support.home import BARE_PYTHON, DATA, REPO
from tests.support.relay import Relay


class Worker:
    """The relay's rule, against real worker processes: if one dies, ask a new one the same."""

    def __init__(self, home, session, preexec_fn=None):
        self.home, self.session, self.preexec_fn = home, session, preexec_fn
        self.process, self.pin, self.told, self.total = None, None, [], 0.0

    def send(self, name, kill_after=None, **fields):
        while True:
            self.process = self.process or subprocess.Popen(
                ["sh", REPO / "hooks/run.sh", "worker"],
                env={**self.home.env, "MCP_COST_PYTHON": str(BARE_PYTHON)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                preexec_fn=self.preexec_fn,
            )
            usage = {"cost": {"usd": self.total}}
            event = self.home.event(name, self.session, pin=self.pin, session_usage=usage, **fields)
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(lines.encode(event))
            if kill_after is not None:
                threading.Event().wait(kill_after)
                self.process.kill()
            line = self.process.stdout.readline()
            if line.endswith(b"\n") and kill_after is None:
                reply = json.loads(line)
                self.pin, self.told = reply.get("pin"), self.told + reply["user"]
                return reply
            kill_after = self.close()

    def request(self, number, usd, dice=None):
        def moment():
            return dice.random() * 0.004 if dice and dice.random() < 0.08 else None

        ticket = f"live:{self.session}:{number}"
        if refusal := self.send("Request", moment(), ticket=ticket, model=lines.MODEL).get(
            "refuse"
        ):
            return refusal
        self.total += usd
        self.home.append(
            lines.response(usd, clock.now_ms(), session=self.session), session=self.session
        )
        response = {"model": lines.MODEL, "output_tokens": round(usd * 100_000)}
        self.send("Response", moment(), ticket=ticket, response=response)
        return None

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.process = None


def test_thirty_two_workers_killed_at_random_lose_and_double_nothing(home):
    def work(number):
        worker, dice = Worker(home, f"session-{number}"), random.Random(number)
        for request in range(12):
            assert worker.request(request, 0.01, dice) is None
            if request == 6:
                worker.send("PreCompact", dice.random() * 0.01)
        worker.send("SessionEnd", dice.random() * 0.01)
        worker.close()
        return worker.told

    with ThreadPoolExecutor(32) as pool:
        told = [text for texts in pool.map(work, range(32)) for text in texts]
    assert told == []
    assert home.ledger_usd() == pytest.approx(32 * 12 * 0.01)
    home.scan()
    assert home.db.execute("SELECT count(*), sum(cost) FROM charges").fetchone() == (
        384,
        384_000_000,
    )
    assert home.db.execute("SELECT sum(cost) FROM slot_sums").fetchone() == (384_000_000,)
    assert guards.holds(home.db, clock.now_ms()) == []


@pytest.mark.parametrize("room", [0, 60_000, 330_000])
def test_on_a_full_disk_the_session_is_still_guarded_and_the_user_is_told(home, room):
    home.limit(session_usd=2)
    worker = Worker(home, "s", lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    refusals = [worker.request(number, 0.1) for number in range(22)]
    worker.close()
    assert refusals.index(refusals[-1]) == 20
    assert sum("other sessions are not counted" in text for text in worker.told) == 1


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
    monkeypatch.setattr(storage, "LOCK_WAIT_S", 0.05)
    home.configure(on_error=on_error, limits={"session_usd": 1})
    unusable(home, how)
    relay = Relay(home)
    assert relay.spend_until_stopped(0.4) == requests
    assert "The ledger cannot be used" in relay.for_user[0]
    assert "database is locked" not in str(relay.for_user)
    assert "session_usd" in relay.command("status")
    assert store.kept_aside(home.paths.ledger) == []


def test_what_was_spent_while_the_store_was_away_is_booked_when_it_returns(home, monkeypatch):
    monkeypatch.setattr(storage, "LOCK_WAIT_S", 0.05)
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
    read_only = (
        'mount --bind "$1" "$1" && mount -o remount,ro,bind "$1" && sh "$2" hook PostToolBatch'
    )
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
