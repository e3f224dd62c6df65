"""Reading a long history: beside a live session, interrupted, and with its short cuts."""

import pickle
import random
import signal
import subprocess
import sys

import orjson
import pytest

from mcp_cost.ledger import history
from mcp_cost.meter.lines import Facts
from mcp_cost.meter.prices import Prices, load_table
from mcp_cost.meter.records import recover
from mcp_cost.paths import Paths
from mcp_cost.store import decisions
from tests.support.home import DATA, REPO, SHARED
from tests.support.lines import NOON_MS, cost_state, encode, prompt, response
from tests.support.relay import Relay
from tests.support.terminal import on_terminal

DIES_IN_A_TRANSACTION = """
import itertools, os, signal
from mcp_cost.cli.app import main
from mcp_cost.store import sessions

real, calls = sessions.set_bookmark, itertools.count()

def set_bookmark(*arguments):
    real(*arguments)
    if next(calls) == 60:
        os.kill(os.getpid(), signal.SIGKILL)

sessions.set_bookmark = set_bookmark
main(["report"])
"""


@pytest.fixture
def long_history(home, generated):
    folder, truth = generated
    (home.claude_dir / "projects").symlink_to(folder / "projects")
    return truth


def scan(home, progress):
    history.catch_up(home.db, Prices(load_table()), Paths(home.env), NOON_MS, progress)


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


def both_ways(lines):
    """What is found with the short cuts and a trip between processes, and line by line."""
    quick, slow = Facts("s", "", {}, 1), Facts("s", "", {}, 1)
    quick.add_lines(lines, orjson.loads)
    for line in lines:
        for record in recover(line):
            slow._add(record)
    for facts in (quick, slow):  # A total has no time of its own; it takes the last line decoded.
        facts.totals = [(session, total) for session, _, total in facts.totals]
    fields = ("requests", "prompts", "totals", "compactions", "uses", "births", "agent_types")
    quick = pickle.loads(pickle.dumps(quick))
    return [[getattr(facts, field) for field in fields] for facts in (quick, slow)]


def test_the_short_cuts_change_nothing_in_any_sample(generated):
    folders = [DATA, SHARED / "data/real", generated[0]]
    paths = [path for folder in folders for path in folder.rglob("*.jsonl*")]
    assert len(paths) > 100
    for path in paths:
        with path.open("rb") as file:
            quick, slow = both_ways(list(file))
        assert quick == slow, path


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
        quick, slow = both_ways(b"".join([*lines, b"\n"]).splitlines(keepends=True))
        assert quick == slow
