"""Where a runaway ends: under mcp-cost, and under Claude Code's own `--max-budget-usd`."""

import tempfile

from tests.support import rig
from tests.support.home import Home, runaway, served_usd

RUNS = 5
AGENTS = {f"w{n}": runaway(0.15) for n in range(6)}
FAN_OUT = {"main": [rig.turn(*map(rig.agent, AGENTS))], **AGENTS}
CASES = {
    "$1 limit, $0.40 a response": (1, {"main": runaway(0.4)}),
    "$2 limit, six parallel subagents at $0.15": (
        2,
        {"main": [rig.turn(*map(rig.agent, AGENTS))], **AGENTS},
    ),
}


def spent(limit, scenario, way):
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        home.limit(session_usd=limit)
        if way is None:
            return served_usd(home.claude(scenario, "--max-budget-usd", limit, plugin_dir=None))
        return served_usd(home.claude(scenario, version=way))


def run():
    rows = ["| Case | Relay | Command hooks (2.1.290) | `--max-budget-usd` |", "|---|---|---|---|"]
    for name, (limit, scenario) in CASES.items():
        cells = []
        for way in (rig.PINNED, rig.OLDER[0], None):
            amounts = sorted({spent(limit, scenario, way) for _ in range(RUNS)})
            cells.append(" to ".join(f"${n:.2f}" for n in sorted({amounts[0], amounts[-1]})))
        rows.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(rows)
