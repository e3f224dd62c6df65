"""The ladder on seeded uneven work, and the estimator on the published sessions."""

import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

from tests.support import published
from tests.support.home import Home
from tests.support.simulation.work import work_of
from tests.support.simulation.world import World

RUNS = 10_000


def _play(seed):
    world = World(work_of(seed))
    faults = Counter(fault.partition(":")[0] for fault in world.faults)
    return world.seen + faults, world.share_used if world.stopped else None


def simulation(runs=RUNS):
    with ProcessPoolExecutor() as pool:
        played = list(pool.map(_play, range(runs), chunksize=100))
    seen = sum((counts for counts, _ in played), Counter())
    used = sorted(share for _, share in played if share is not None)
    tenth, median = statistics.quantiles(used, n=10)[0], statistics.median(used)
    rows = {
        "Runs, and those that met a limit": f"{runs:,} and {len(used):,}",
        "Requests: all, capped, held back, cut": ", ".join(
            f"{seen[name]:,}" for name in ("requests", "capped", "waited", "cut")
        ),
        "Runs that passed a limit": seen["overshoot"],
        "Deadlocks": seen["deadlock"],
        "Caps that raised a maximum, or met a thinking budget": seen["bad cap"],
        "Refusals though a cap could have covered the likely answer": seen["false stop"],
        "Refusals of a likely cost that fitted, for its worst case": format(
            seen["refused for its worst case"], ","
        ),
        "Requests that missed the cache, could not be shortened, were killed": ", ".join(
            f"{seen[name]:,}" for name in ("missed", "not to be shortened", "killed")
        ),
        "Share of the limit used at a stop: median, lowest tenth": f"{median:.1%}, {tenth:.1%}",
    }
    return _table("Simulation", rows)


def real_sessions(title="Published sessions", shortens=True, **config):
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        home.configure(**config)
        played = [list(published.play(home, *one, shortens)) for one in published.sessions()]
    every = [one for session in played for one in session]
    sent = [one for one in every if one.likely]
    ours = [abs(one.likely - one.cost) / one.cost for one in sent]
    copied = [abs(a.cost - b.cost) / b.cost for session in played for a, b in pairwise(session)]
    past = sorted(one.past_bound / 1e8 for one in sent if one.past_bound)
    lost = [one for one in every if one.verdict not in ("admit", "cap")]
    rows = {
        "Sessions and requests": f"{len(played)} and {len(every):,}",
        "Requests sent with a cap": sum(one.verdict in ("cap", "cut") for one in every),
        "Cut, held back or stopped": len(lost),
        "Of those, requests that would have fitted": sum(one.fitted for one in lost),
        "Sessions with such a request": sum(
            any(one.fitted and one.verdict not in ("admit", "cap") for one in session)
            for session in played
        ),
        "Error of the likely cost: median, worst tenth": _errors(ours),
        "The same, had it been a copy of the last response": _errors(copied),
        "Sum of the likely costs, against the true sum": (
            f"{sum(one.likely for one in sent) / sum(one.cost for one in sent):.0%}"
        ),
        "Prompts that cost more than was held": f"{len(past) / len(sent):.1%}",
        "By how much: median, worst tenth, most": (
            f"${statistics.median(past):.2f}, ${past[len(past) * 9 // 10]:.2f}, ${past[-1]:.2f}"
            if past
            else "none"
        ),
    }
    return _table(title, rows)


def _errors(errors):
    return f"{statistics.median(errors):.0%}, {statistics.quantiles(errors, n=10)[-1]:.0%}"


def _table(title, rows):
    return "\n".join([f"| {title} | |", "|---|---|", *(f"| {k} | {v} |" for k, v in rows.items())])


def run():
    tables = [simulation()]
    if published.ARCHIVE.exists():
        tables.append(real_sessions())
        tables.append(real_sessions("The same, where answers cannot be shortened", False))
        tables.append(real_sessions('The same, with "worst_case": false', worst_case=False))
    return "\n\n".join(tables)
