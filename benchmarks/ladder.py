"""The ladder on seeded uneven work, and the estimator on the published sessions."""

import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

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
        "Refusals where the likely cost and the prompt's margin fitted": seen["false stop"],
        "Refusals where only the margin did not fit": seen["refused within the prompt's margin"],
        "Share of the limit used at a stop: median, lowest tenth": f"{median:.1%}, {tenth:.1%}",
    }
    return "\n".join(
        ["| Simulation | |", "|---|---|", *(f"| {k} | {v} |" for k, v in rows.items())]
    )
