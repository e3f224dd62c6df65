"""How long a one-request `claude -p` takes with and without the plugin, and the server's start."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import lines, rig
from tests.support.home import REPO, Home

ROUNDS = 9
RUN = [Path(sys.executable).with_name("mcp-cost"), "run", "--usd", "5"]
CLAUDE = ["claude", "-p", "go", "--model", lines.MODEL, "--permission-mode", "manual"]
CASES = {
    "No plugin": CLAUDE,
    "`mcp-cost run`": [*RUN, *CLAUDE],
    "`mcp-cost run --tools`": [*RUN, "--tools", *CLAUDE],
    "The whole plugin, loaded by Claude Code": [*CLAUDE, "--plugin-dir", REPO],
}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "", "version": ""},
}


def job_seconds(home):
    """Timed by one shell inside the rig, so that the rig's own start is left out."""
    once = "\n".join(f"time {shlex.join(map(str, case))} > /dev/null" for case in CASES.values())
    script = f"TIMEFORMAT=%R; for _ in $(seq {ROUNDS + 1}); do\n{once}\ndone"
    env = {"MCP_COST_PYTHON": sys.executable}
    done = rig.run({}, env=env, program=["bash", "-ec", script], root=home.root, timeout=900)
    assert (done.returncode, len(done.requests)) == (0, (ROUNDS + 1) * len(CASES)), done.stderr
    times = [float(line) for line in done.stderr.split()][len(CASES) :]  # After a warm-up.
    return [statistics.median(times[n :: len(CASES)]) for n in range(len(CASES))]


def server_seconds(home):
    """From starting the server as Claude Code does, to its list of tools."""
    messages = (
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    )
    began = time.perf_counter()
    with subprocess.Popen(
        ["sh", REPO / "hooks/run.sh", "cli", "serve"],
        env={**home.env, "MCP_COST_PYTHON": sys.executable},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                assert "result" in json.loads(server.stdout.readline())
        return time.perf_counter() - began


def run():
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        times = job_seconds(home)
        server = statistics.median(server_seconds(home) for _ in range(ROUNDS))
    rows = [
        f"| {name} | {s:.2f} s | {s - times[0]:.2f} s | {s / times[0]:.2f}x |"
        for name, s in zip(CASES, times)
    ]
    rows.append(f"| The MCP server alone, to its list of tools | {server:.2f} s | | |")
    return "\n".join(["| Case | Time | Added | Of the bare run |", "|---|---|---|---|", *rows])
