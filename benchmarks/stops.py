"""Where uneven work ends: under mcp-cost, and under Claude Code's own `--max-budget-usd`."""

import tempfile

from tests.support import rig, uneven
from tests.support.home import Home

RUNS = 3
CASES = {
    "20 subagents each give one 64,000-token answer": (5, uneven.parallel_long_answers()),
    "One 128,000-token answer": (1, uneven.one_long_answer()),
    "Ten web searches in each round": (1, uneven.web_searches()),
    "A loop at $0.40 a response": (1, {"main": uneven.steady(30, 0.4)}),
    "Cheap work after one $2.57 answer": (5, uneven.cheap_work_after_a_long_answer()),
}


def ending(limit, scenario, version):
    """What the API served, and whether the work finished."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        home.limit(session_usd=limit)
        options = {"model": uneven.OPUS, "allow": "Bash,Agent,WebSearch"}
        if version:
            done = home.claude(scenario, version=version, **options)
        else:
            done = home.claude(scenario, "--max-budget-usd", limit, plugin_dir=None, **options)
    return round(uneven.spent(done), 2), done.result.get("result") == "finished"


def run():
    rows = ["| Work | Limit | mcp-cost | Command hooks (2.1.290) | `--max-budget-usd` |"]
    rows.append("|---" * 5 + "|")
    for name, (limit, scenario) in CASES.items():
        cells = []
        for version in (rig.PINNED, rig.OLDER[0], None):
            amounts, finished = zip(
                *(ending(limit, scenario, version) for _ in range(RUNS)), strict=True
            )
            span = " to ".join(f"${n:.2f}" for n in sorted({min(amounts), max(amounts)}))
            cells.append(f"finishes, at {span}" if all(finished) else span)
        rows.append(f"| {name} | ${limit} | {' | '.join(cells)} |")
    return "\n".join(rows)
