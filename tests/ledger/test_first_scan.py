"""Reading a long history: beside a live session, interrupted, and with its short cuts."""

import json
import pickle
import random
import signal
import subprocess
import sys

import msgspec
import pytest

from mcp_cost.apps import reading
from mcp_cost.apps.claude_code.history.lines import Lines
from mcp_cost.apps.claude_code.history.quick import QuickLines
from mcp_cost.apps.claude_code.history.records import recover
from mcp_cost.ledger import decisions
from mcp_cost.ledger.readers import in_parallel
from mcp_cost.ledger.scan import in_processes
from mcp_cost.providers.prices import Prices, load_table
from tests.support.home import DATA, REPO, SHARED
from tests.support.lines import NOON_MS, cost_state, encode, prompt, response
from tests.support.relay import Relay
from tests.support.terminal import on_terminal

DIES_IN_A_TRANSACTION = """
import itertools, os, signal
from mcp_cost.cli.app import main
from mcp_cost.ledger import scan

real, calls = scan.set_bookmark, itertools.count()

def set_bookmark(*arguments):
    real(*arguments)
    if next(calls) == 60:
        os.kill(os.getpid(), signal.SIGKILL)

scan.set_bookmark, scan.LONGEST_WRITE_S = set_bookmark, 0
main(["report"])
"""
WRITES_ONCE_THE_SCAN_HAS = """
import signal, sqlite3, sys, time

signal.alarm(30)
db = sqlite3.connect(sys.argv[1], timeout=30)
while not db.execute("SELECT 1 FROM charges").fetchone():
    time.sleep(0.01)
db.execute("BEGIN IMMEDIATE")
"""


@pytest.fixture
def long_history(home, generated):
    folder, truth = generated
    (home.claude_dir / "projects").symlink_to(folder / "projects")
    return truth


def scan(home, progress):
    reading.read_all(
        home.db, Prices(load_table()), home.env, NOON_MS, readers=in_processes, progress=progress
    )


def test_a_live_session_is_gated_exactly_while_the_first_scan_runs(home, long_history):
    home.limit(session_usd=1)
    relay, answers = Relay(home), []

    def between_writes(done, total):
        if done < total:
            answers.append(relay.request(0.4))

    scan(home, between_writes)
    assert answers[:2] == [None, None]
    assert "Stopped at the session limit" in answers[2]
    assert "error" not in {entry.kind for entry in decisions.recent(home.db, 100)}
    assert home.ledger_usd() == pytest.approx(long_history["total"]["usd"] + 0.8)


def test_a_reader_that_stalls_does_not_keep_the_ledger_locked(home, long_history, monkeypatch):
    monkeypatch.setattr("mcp_cost.ledger.scan.LONGEST_WRITE_S", 600)

    def stalling(history, jobs):
        last = jobs[-1]

        def read(job):
            write = [sys.executable, "-SIc", WRITES_ONCE_THE_SCAN_HAS, home.paths.ledger]
            if job == last and subprocess.run(write).returncode:
                return []
            return [history.read_quickly(*file) for file in job]

        return in_parallel(jobs, read)

    reading.read_all(home.db, Prices(load_table()), home.env, NOON_MS, readers=stalling)
    assert home.ledger_usd() == pytest.approx(long_history["total"]["usd"])


def test_a_killed_scan_resumes_where_it_was_and_counts_everything_once(home, long_history):
    killed = subprocess.run(
        [sys.executable, "-c", DIES_IN_A_TRANSACTION],
        env={**home.env, "PYTHONPATH": str(REPO)},
        capture_output=True,  # Which also waits for its readers to go.
        timeout=120,
    )
    assert killed.returncode == -signal.SIGKILL
    assert 0 < home.ledger_usd() < long_history["total"]["usd"]
    to_read = set()
    scan(home, lambda _, total: to_read.add(total))
    assert max(to_read) < long_history["bytes"] * 0.9
    assert home.ledger_usd() == pytest.approx(long_history["total"]["usd"])


def test_only_a_long_scan_on_a_terminal_shows_a_progress_bar(home, long_history):
    for first in (True, False):
        with on_terminal(home, "report", "--by", "month") as (_, read_until):
            assert ("Reading history" in read_until("not your bill")) == first


def by_each_decoder(lines):
    """What a terminal's readers find, what the guard finds, and what is found line by line."""
    quick, usual, slow = (kind("s", "", {}, 1) for kind in (QuickLines, Lines, Lines))
    quick.add_lines(lines, msgspec.json.decode)
    usual.add_lines(lines, json.loads)
    for line in lines:
        for record in recover(line):
            slow._add(record)
    found = []
    for facts in (pickle.loads(pickle.dumps(quick)), usual, slow):
        # A total has no time of its own, and a branch is dated by whichever line was decoded.
        totals = [(session, total) for session, _, total in facts.totals]
        branches = [(session, agent, name) for session, agent, _, name in facts.branches]
        fields = ("requests", "prompts", "compactions", "uses", "births", "agent_types")
        found.append([totals, branches, set(facts.unmetered), *map(vars(facts).get, fields)])
    return found


def test_the_short_cuts_change_nothing_in_any_sample(generated):
    folders = [DATA, SHARED / "data/real", generated[0]]
    paths = [path for folder in folders for path in folder.rglob("*.jsonl*")]
    assert len(paths) > 100
    for path in paths:
        with path.open("rb") as file:
            quick, usual, slow = by_each_decoder(list(file))
        assert quick == usual == slow, path


@pytest.mark.parametrize("seed", range(3))
def test_the_short_cuts_change_nothing_in_torn_or_disorderly_lines(seed):
    dice = random.Random(seed)
    for _ in range(200):
        lines = [encode(prompt())]
        for n in range(12):
            use = {"type": "tool_use", "id": f"t{n}", "name": "mcp__a__b", "input": {"usage": 1}}
            record = response(
                dice.choice([0.00001, 0.1, 0.2]),
                NOON_MS + n,
                id=f"msg_{n // 4:024}",
                content=[use] * (dice.random() < 0.2),
            )
            record["message"]["stop_reason"] = dice.choice([None, "end_turn"])
            line = encode(dice.choices([record, prompt(NOON_MS + n), cost_state(n)], [8, 1, 1])[0])
            torn = line[: dice.randrange(len(line))]
            lines.append(dice.choices([line, torn, torn + b"\n", line[:-1]], [12, 1, 1, 1])[0])
        quick, usual, slow = by_each_decoder(b"".join([*lines, b"\n"]).splitlines(keepends=True))
        assert quick == usual == slow


def test_the_short_cuts_change_nothing_whatever_a_field_holds():
    """Each field of a real response in turn is removed, or given a value of another kind."""
    path = next((DATA / "claude-code/transcripts/forked").rglob("*.jsonl"))
    real = next(line for line in path.read_bytes().splitlines() if b'"usage"' in line)
    odd = [..., None, True, -1, 0, 2.5, 10**12, "", "x", "x" * 300, "\ud800", "fast", "us", [], {}]
    odd += ["2026-08-03 12:00:00", "0001-01-01T00:00:00Z", "<synthetic>", [{"type": "message"}]]

    def trails(value):
        for name, inner in value.items() if isinstance(value, dict) else ():
            yield from [(name,), *((name, *rest) for rest in trails(inner))]

    extra = [("agentId",), ("attributionAgent",), ("message", "usage", "ephemeral_1h_input_tokens")]
    for *parents, leaf in [*trails(json.loads(real)), *extra]:
        for value in odd:
            holder = record = json.loads(real)
            for name in parents:
                holder = holder[name]
            holder[leaf] = value
            if value is ...:
                del holder[leaf]
            first = prompt(session=json.loads(real)["sessionId"])
            quick, usual, slow = by_each_decoder([encode(first), encode(record)])
            assert quick == usual == slow, (parents, leaf, value)
