"""Reports on a generated history, beside ccusage: `python -m benchmarks.history [MB]`."""

import gc
import json
import os
import pickle
import resource
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from mcp_cost import clock
from mcp_cost.apps.claude_code.history.transcripts import Transcripts
from mcp_cost.ledger import booking, charges, jsonl, scan
from mcp_cost.ledger import db as store
from mcp_cost.ledger.history import Bookmark, Facts
from mcp_cost.providers.prices import Prices, full_name, load_table
from tests.support import lines, rig
from tests.support.home import REPO, Home
from tests.support.relay import Relay

SIZE_MB, ROUNDS = 1000, 7
CCUSAGE = rig.TOOLS / "ccusage/node_modules/.bin/ccusage"
REPORT = [sys.executable, "-m", "mcp_cost", "report", "--json"]
UNBOOKED_REPORT = """import io, sys
from mcp_cost.cli.app import main
from mcp_cost.ledger import booking
booking.book_facts = lambda *_: None
sys.stderr = io.StringIO()  # It would say that it found no history.
main(["report", "--json"])"""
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


def first_report(home, command=REPORT):
    forget(home)
    return seconds(home, command)


def wrong_rows(home, truth):
    """How many rows by day, model and session differ from the truth, and how many there are."""
    sessions = {name: session["total"] for name, session in truth["sessions"].items()}
    wrong = count = 0
    for by, true_rows in (
        ("day", truth["days"]),
        ("model", {full_name(name): row for name, row in truth["models"].items()}),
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


def cpu_seconds(work, *arguments):
    """The least of three, its child processes included."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(3):
        began = now()
        work(*arguments)
        times.append(now() - began)
    return min(times)


def stages(home):
    """CPU seconds of each stage of a first report, run one after another on one core."""
    history, prices = Transcripts(home.env), Prices(load_table())
    files = sorted(history.files(), key=os.path.getmtime)

    def read(read_one):
        found = []
        for path in files:
            bookmark = Bookmark()
            while not bookmark.version:
                found.append(read_one(path, bookmark))
                bookmark = found[-1].bookmark
        return found

    def cut(path, bookmark):
        return jsonl.read(path, bookmark, lambda found, *_: deque(found, 0) or Facts())

    def price():
        for stretch in stretches:
            for own in stretch.facts.requests.values():
                for rank, _, _, passes, *_ in own.values():
                    prices.amounts(*passes[0][:2], rank[3])

    def book():
        forget(home)
        with closing(store.connect(home.paths.ledger, 0)) as db:
            store.tune_for_bulk(db)
            with store.Transaction(db):
                for job in jobs:
                    booking.book_facts(db, prices, history, job)

    def pass_on():
        for job in jobs:
            pickle.loads(pickle.dumps(job))

    def insert(indexed):
        with closing(store.in_memory()) as db:
            if not indexed:
                columns = ", ".join(charges.Charge._fields)
                db.executescript(f"DROP TABLE charges; CREATE TABLE charges ({columns})")
            charges.add(db, rows)

    gc.disable()
    stretches, jobs = read(history.read_quickly), [[]]
    for stretch in stretches:
        if sum(earlier.size for earlier in jobs[-1]) >= scan.JOB_BYTES:
            jobs.append([])
        jobs[-1].append(stretch)
    reading, pricing, booked = cpu_seconds(read, cut), cpu_seconds(price), cpu_seconds(book)
    with closing(store.connect(home.paths.ledger, 0)) as db:
        rows = db.execute("SELECT * FROM charges").fetchall()
    indexing = cpu_seconds(insert, True) - cpu_seconds(insert, False)
    found = {
        "starting": cpu_seconds(Home(home.root / "empty").json, "report"),
        "reading": reading,
        "decoding": cpu_seconds(read, history.read_quickly) - reading,
        "passing between processes": cpu_seconds(pass_on),
        "pricing": pricing,
        "writing": booked - pricing - indexing,
        "indexing": indexing,
    }
    gc.enable()
    return found


def stop_after_a_long_prompt_s(root, turns):
    """The event at which a live session reads all that the prompt wrote."""
    home = Home(root)
    home.configure(mode="observe")
    relay = Relay(home)
    for _ in range(turns):
        relay.end(relay.begin()[0], 0.0001)
        text = {"type": "text", "text": "x" * 2000}
        home.append(lines.response(0.0001, relay.now_ms, content=[text]))
    began = time.perf_counter()
    relay.send("Stop")
    return time.perf_counter() - began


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
                first_report(home, [sys.executable, "-c", UNBOOKED_REPORT]),
                first_report(home),
                seconds(home, REPORT),
                seconds(home, [*REPORT, "--by", "session"]),
                seconds(home, REPORT[:3]),
            )
            for _ in range(ROUNDS)
        ]
        medians = map(statistics.median, zip(*rounds))
        ccusage, tenth, unbooked, first, later, by_session, overview = medians
        wrong, count = wrong_rows(home, truth)
        memory, waits = peak_memory_mb(home), gate_waits_ms(home)
        their_cpu, ours = cpu_seconds(seconds, home, theirs), stages(home)
        floor = ours["starting"] + (sum(ours.values()) - ours["starting"]) / os.cpu_count()
        turns = 10 * size_mb
        stop = stop_after_a_long_prompt_s(Path(folder, "long"), turns)

    def beside(ours):
        return f"{ours / ccusage:.2f}x ({ours:.2f} s)"

    return [
        ("Rows by day, model and session that differ from the truth", f"{wrong} of {count}", "0"),
        (f"ccusage on {size_mb:,} MB", beside(ccusage), ""),
        ("First report", beside(first), "1.2x"),
        ("The same, with nothing priced or written", beside(unbooked), ""),
        ("Later report", beside(later), "0.2x"),
        ("Later report by session", beside(by_session), "0.25x"),
        ("The overview", beside(overview), "0.25x"),
        ("CPU time of ccusage", f"{their_cpu:.2f} s", ""),
        *((f"CPU time of a first report: {name}", f"{s:.2f} s", "") for name, s in ours.items()),
        ("The floor: those stages, shared evenly among the cores", beside(floor), ""),
        (f"The end of a prompt of {turns:,} turns", f"{stop:.1f} s", "2 s"),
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
