"""`why` on a long history, and reports on very many sessions: `python -m benchmarks reports`."""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.history import PEAK_MEMORY, SIZE_MB, forget, generate, seconds, start
from mcp_cost.clock import DAY_MS, SECOND_MS
from tests.support import lines
from tests.support.home import Home

SESSIONS, ROUNDS = 20_000, 3
CLI = [sys.executable, "-m", "mcp_cost"]


def many_sessions(root, count):
    """Short runs, as a script makes them: 200 a day, of 2 to 10 requests, in 50 projects."""
    home, dice = Home(root), random.Random(1)
    for n in range(count):
        place = {"session": f"{dice.getrandbits(128):032x}", "cwd": f"/work/p{n % 50}"}
        at_ms, context = lines.NOON_MS - (count - n) * DAY_MS // 200, 0
        records = [lines.prompt(at_ms, **place)]
        for _ in range(dice.randint(2, 10)):
            at_ms += dice.randint(2, 40) * SECOND_MS
            added = int(dice.lognormvariate(7, 1)) if context else 20_000
            usage = {"cache_read_input_tokens": context, "cache_creation_input_tokens": added}
            records.append(lines.response(dice.lognormvariate(-5, 1), at_ms, usage=usage, **place))
            context += added
        home.append(*records, session=place["session"])
    return home


def first(home, *arguments):
    forget(home)
    return seconds(home, [*CLI, *arguments])


def later(home, *arguments):
    return statistics.median(seconds(home, [*CLI, *arguments]) for _ in range(ROUNDS))


def peak_mb(home, *arguments):
    with start(home, [sys.executable, "-SI", "-c", PEAK_MEMORY, *CLI, *arguments]) as process:
        return float(process.stdout.read())


def why_rows(home, size_mb):
    rounds = [(first(home, "report"), first(home, "why")) for _ in range(ROUNDS)]
    report, why = map(statistics.median, zip(*rounds))
    name = f"`why` on {size_mb:,} MB"
    yield f"First {name}, against a first `report`", f"{why / report:.2f}x ({why:.2f} s)", "2x"
    yield f"Later {name}", f"{later(home, 'why'):.2f} s, {peak_mb(home, 'why'):.0f} MB", "2 s"
    forget(home)
    yield (
        f"Peak memory of any process in a first {name}",
        f"{peak_mb(home, 'why'):.0f} MB",
        "150 MB",
    )


def size_rows(home, tenth, count):
    for each in (home, tenth):
        first(each, "report")
    for command, most in (
        ("report --by session", "2 s"),
        ("replay", "5 s, 100 MB"),
        ("replay --preset strict", "5 s, 100 MB"),
        ("suggest", "5 s, 100 MB"),
    ):
        took, memory = later(home, *command.split()), peak_mb(home, *command.split())
        growth = took / later(tenth, *command.split())
        measured = f"{took:.2f} s, {memory:.0f} MB; {growth:.1f}x a tenth as many"
        yield f"`{command}` on {count:,} sessions", measured, f"{most}; 10x"


def table(size_mb=SIZE_MB, count=SESSIONS):
    rows = [("Reports", "Measured", "At most"), ("---",) * 3]
    with tempfile.TemporaryDirectory() as folder:
        rows += why_rows(generate(Path(folder, "long"), size_mb)[0], size_mb)
        homes = (many_sessions(Path(folder, str(n)), n) for n in (count, count // 10))
        rows += size_rows(*homes, count)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table(*map(int, sys.argv[1:3])))
