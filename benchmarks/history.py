"""Reports on a generated history, beside ccusage: `python -m benchmarks.history [MB]`."""

import json
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp_cost import clock
from tests.support import rig
from tests.support.home import REPO, Home
from tests.support.relay import Relay

SIZE_MB, ROUNDS = 1000, 7
CCUSAGE = rig.TOOLS / "ccusage/node_modules/.bin/ccusage"
REPORT = [sys.executable, "-m", "mcp_cost", "report", "--json"]
TOKENS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
# A child starts with its parent's peak memory, so a small parent must stand between us and it.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))"""


def generate(root, size_mb):
    home = Home(root)
    generator = [sys.executable, REPO / "tests/support/gen_history.py", home.claude_dir]
    subprocess.run([*generator, "--size", f"{size_mb}MB"], check=True, capture_output=True)
    return home, json.loads((home.claude_dir / "truth.json").read_text())


def start(home, command):
    node = os.path.dirname(shutil.which("node"))
    env = {**home.env, "PYTHONPATH": str(REPO), "PATH": f"{node}:{home.env['PATH']}"}
    return subprocess.Popen(command, env=env, cwd=home.project, stdout=subprocess.PIPE)


def seconds(home, command):
    began = time.perf_counter()
    with start(home, command) as process:
        process.stdout.read()
    assert process.returncode == 0, command
    return time.perf_counter() - began


def forget(home):
    shutil.rmtree(home.state, ignore_errors=True)


def first_report(home):
    forget(home)
    return seconds(home, REPORT)


def wrong_rows(home, truth):
    """How many rows by day, model and session differ from the truth, and how many there are."""
    sessions = {name: session["total"] for name, session in truth["sessions"].items()}
    wrong = count = 0
    for by, true_rows in (
        ("day", truth["days"]),
        ("model", truth["models"]),
        ("session", sessions),
    ):
        rows = {row["key"]: row for row in home.json("report", "--by", by)["rows"]}
        for key in rows.keys() | true_rows.keys():
            row, true = rows.get(key), true_rows.get(key)
            count += 1
            wrong += not (
                row
                and true
                and all(row[name] == true[name] for name in TOKENS)
                and row["requests"] == true["responses"]
                and abs(row["usd"] - true["usd"]) < 1e-6
            )
    return wrong, count


def peak_memory_mb(home):
    """Of the largest of a first report's processes."""
    forget(home)
    with start(home, [sys.executable, "-SI", "-c", PEAK_MEMORY, *REPORT]) as process:
        return float(process.stdout.read())


def gate_waits_ms(home):
    """How long a live session waits for each of its requests' gates during a first report."""
    forget(home)
    relay, waits = Relay(home, now_ms=clock.now_ms()), []
    with start(home, REPORT) as process:
        while process.poll() is None and not select.select([process.stdout], [], [], 0.02)[0]:
            began = time.perf_counter()
            ticket, refusal = relay.begin()
            waits.append(1000 * (time.perf_counter() - began))
            assert refusal is None, refusal
            relay.end(ticket, 0.0001)
        process.stdout.read()
    return waits


def measure(size_mb=SIZE_MB):
    """Rows of a name, a figure and its target. Times are medians of interleaved rounds."""
    if not CCUSAGE.exists():
        sys.exit("ccusage is missing: run scripts/setup-tests")
    with tempfile.TemporaryDirectory() as folder:
        small, _ = generate(Path(folder, "small"), size_mb // 10)
        home, truth = generate(Path(folder, "large"), size_mb)
        # The Claude Code reader alone, which is its quickest way to the same figures.
        theirs = [CCUSAGE, "claude", "daily", "--json", "--offline"]
        rounds = [
            (
                seconds(home, theirs),
                first_report(small),
                first_report(home),
                seconds(home, REPORT),
                seconds(home, [*REPORT, "--by", "session"]),
            )
            for _ in range(ROUNDS)
        ]
        ccusage, tenth, first, later, by_session = map(statistics.median, zip(*rounds))
        wrong, count = wrong_rows(home, truth)
        memory, waits = peak_memory_mb(home), gate_waits_ms(home)

    def beside(ours):
        return f"{ours / ccusage:.2f}x ({ours:.2f} s)"

    return [
        ("Rows by day, model and session that differ from the truth", f"{wrong} of {count}", "0"),
        (f"ccusage on {size_mb:,} MB", beside(ccusage), ""),
        ("First report", beside(first), "1.2x"),
        ("Later report", beside(later), "0.2x"),
        ("Later report by session", beside(by_session), "0.25x"),
        ("First report, against one on a tenth of the history", f"{first / tenth:.1f}x", "10x"),
        ("Peak memory of any process", f"{memory:.0f} MB", "150 MB"),
        (
            "A live session's gate during a first report, median and longest",
            f"{statistics.median(waits):.0f} ms, {max(waits):.0f} ms",
            "",
        ),
    ]


def table(size_mb=SIZE_MB):
    rows = [("History", "Measured", "At most"), ("---",) * 3, *measure(size_mb)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table(*map(int, sys.argv[1:2])))
