"""The time that mcp-cost adds to a turn of the real Codex, Gemini CLI and OpenCode."""

import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.turn import ROOMY
from mcp_cost import apps
from tests.support import apps_rig
from tests.support.home import Home

TURNS, WARM_UP, ROUNDS = 25, 5, 3


def gaps_ms(app, root, installed, turns):
    """From one request to the next, with an instant answer and one shell command between."""
    home = Home(root)
    home.limit(**ROOMY)
    # The first command outlasts the MCP server's start, which is no part of a turn.
    script = [apps_rig.shell("sleep 5"), *(apps_rig.shell(f"echo {n}") for n in range(turns))]
    line = f'mcp-cost install --app {app} >&2 && exec "$@"'
    wrapper = ["sh", "-c", line, "sh"] if installed else []
    run = apps_rig.run(app, script, root, wrapper=wrapper, timeout=600)
    starts = [request["start"] for request in run.requests if request["script"] == "main"]
    assert len(starts) == len(script) + 1, run.stdout + run.stderr
    assert not installed or home.ledger_usd() > 0
    return [1000 * (after - before) for before, after in pairwise(starts)][1 + WARM_UP :]


def run(turns=TURNS, rounds=ROUNDS):
    rows = ["| App | Turn without | Turn with | Added |", "|---|---|---|---|"]
    for app in apps_rig.VERSIONS:
        gaps = {False: [], True: []}
        for installed in [False, True] * rounds:  # In rotation, so that a machine's drift cancels.
            with tempfile.TemporaryDirectory() as scratch:
                gaps[installed] += gaps_ms(app, Path(scratch), installed, WARM_UP + turns)
        bare, held = (statistics.median(gaps[installed]) for installed in (False, True))
        title = f"{apps.named(app).title} {apps_rig.VERSIONS[app]}"
        rows.append(f"| {title} | {bare:.0f} ms | {held:.0f} ms | {held - bare:.0f} ms |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])))
