"""The time that the plugin adds to a turn of the real Claude Code, and to a hook's process."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from mcp_cost import clock
from mcp_cost.ledger import charges
from mcp_cost.ledger.charges import Charge
from tests.support import lines, rig
from tests.support.enforcing import enforcing_modules
from tests.support.home import DATA, REPO, WORKER, Home

TURNS, WARM_UP, PROCESSES = 80, 5, 30
# Longer than any case's turn and the timers that it leaves running, so that no two work at once.
SLOT_S = 0.3
PYTHON = "/usr/bin/python3"  # The rig's `python3`, so that the baseline and the guard share it.
BASELINE = [PYTHON, "-SI", "-c", "import json, sqlite3"]
ROOMY = dict.fromkeys(("step_usd", "session_usd", "rate_usd_per_min", "day_usd"), 10**7)
WORKER_MEMORY = f"grep VmHWM /proc/{WORKER}/status > memory"


def baseline_plugin(folder):
    hook = [{"hooks": [{"type": "command", "command": shlex.join(BASELINE)}]}]
    files = {
        ".claude-plugin/plugin.json": {"name": "baseline"},
        "hooks/hooks.json": {"hooks": {"PreToolUse": hook, "PostToolBatch": hook}},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def long_session(folder, size):
    """A generated transcript that ends now."""
    generator = [sys.executable, REPO / "tests/support/gen_history.py", folder]
    options = ["--long-session", size, "--end", "now", "--subagent-rate", "0"]
    subprocess.run([*generator, *options], check=True, capture_output=True)
    return next(folder.glob("projects/*/*.jsonl"))


def fill_ledger(home, requests):
    """Requests of 2,000 sessions in 20 projects, spread over the last 30 days."""
    start_ms, span_ms = clock.now_ms() - 30 * clock.DAY_MS, 30 * clock.DAY_MS

    def row(n):
        session = n * 2000 // requests
        place = (f"s{session}", "", f"/p{session % 20}", start_ms + n * span_ms // requests)
        return Charge(f"msg_{n}", 0, "request", *place, lines.MODEL, 9, 300, 50_000, cost=1_500_000)

    charges.add(home.db, [row(n) for n in range(requests)])
    home.db.close()


def gap_ms(home, plugin, transcript, place, places):
    """The median from a response's end to the next request, with one tool call between."""
    first = []
    if transcript:  # Becomes this session's own past, and is read before the timing starts.
        own = "$(ls -t $CLAUDE_CONFIG_DIR/projects/*/$CLAUDE_CODE_SESSION_ID.jsonl)"
        rename = f"s/{transcript.stem}/$CLAUDE_CODE_SESSION_ID/; s/msg_/msg_$$/"
        first.append(f'sed "{rename}" {transcript} >> {own}')
        first.append(f"PYTHONPATH={REPO} {sys.executable} -m mcp_cost status")
    ready = home.root.parent / "ready"
    first.append(f"echo >> {ready}; until [ $(wc -l < {ready}) = {places} ]; do sleep 1; done")
    (home.project / "first.sh").write_text("\n".join(first))
    commands = ["bash first.sh", *(f"echo {n}" for n in range(WARM_UP + TURNS)), WORKER_MEMORY]
    beat = [place * SLOT_S, places * SLOT_S]
    main = [rig.turn(rig.bash(command), beat=beat) for command in commands]
    env = {"MCP_COST_GUARD_PYTHON": PYTHON}  # The server is up, and idle, before the first request.
    run = home.claude({"main": main}, plugin_dir=plugin, server=True, env=env, timeout=900)
    assert len(run.requests) == len(main) + 1, run.stdout
    timed = pairwise(run.requests[1 + WARM_UP : -1])
    return statistics.median(1000 * (after["start"] - before["end"]) for before, after in timed)


def turn_table(scratch):
    small, large = (long_session(scratch / size, size) for size in ("1MB", "100MB"))
    cases = {
        "No plugin": (None, None),
        "Baseline: two Python hooks": (baseline_plugin(scratch / "baseline"), None),
        "mcp-cost": (REPO, None),
        "mcp-cost, `save` options on": (REPO, None),
        "mcp-cost, 1 MB transcript": (REPO, small),
        "mcp-cost, 100 MB transcript": (REPO, large),
        "mcp-cost, a million requests in the ledger": (REPO, None),
    }
    homes = {name: Home(scratch / f"home-{number}") for number, name in enumerate(cases)}
    for name, home in homes.items():
        home.limit(**ROOMY)
        if "`save`" in name:
            home.configure(limits=ROOMY, save={"cache": True, "compact_at": 200_000})
        if "million" in name:
            fill_ledger(home, 1_000_000)
    # A shared machine's speed drifts by more than the plugin adds. So the sessions run together,
    # and take one turn each in rotation.
    with ThreadPoolExecutor(len(cases)) as pool:
        running = [
            pool.submit(gap_ms, homes[name], *case, place, len(cases))
            for place, (name, case) in enumerate(cases.items())
        ]
    medians = [each.result() for each in running]
    none, baseline = medians[:2]
    rows = ["| Case | Turn | Added | Of the baseline's | Worker's peak |", "|---|---|---|---|---|"]
    for name, median in zip(cases, medians):
        peak = ""
        if cases[name][0] == REPO:
            kilobytes = int((homes[name].project / "memory").read_text().split()[1])
            peak = f"{kilobytes * 1024 / 1e6:.0f} MB"
        share = (median - none) / (baseline - none)
        rows.append(
            f"| {name} | {median:.1f} ms | {median - none:.1f} ms | {share:.2f}x | {peak} |"
        )
    return "\n".join(rows)


def importing(*modules):
    code = f"{BASELINE[-1]}, sys; sys.path.insert(0, {str(REPO)!r}); import {', '.join(modules)}"
    return [*BASELINE[:-1], code]


def process_table(scratch):
    home = Home(scratch / "processes")
    home.limit(**ROOMY)
    home.append(long_session(scratch / "10MB", "10MB").read_bytes())
    launcher = ["sh", REPO / "hooks/run.sh"]
    env = {**home.env, "MCP_COST_PYTHON": PYTHON}
    status = {**json.loads((DATA / "claude-code/statusline.json").read_text()), **home.event("")}
    home.hook("UserPromptSubmit", prompt="go")
    times, every = {}, enforcing_modules()
    for n in range(PROCESSES):
        call = {
            "tool_name": "Bash",
            "tool_input": {"command": f"echo {n}"},
            "tool_use_id": f"toolu_{n}",
        }
        home.append(lines.response(0.001, clock.now_ms(), content=[{"id": f"toolu_{n}"}]))
        status["cost"]["total_cost_usd"] = 0.001 * n
        for name, command, payload in (
            ("Baseline: one Python process", BASELINE, {}),
            ("The same, with `typing` and `dataclasses`", importing("typing", "dataclasses"), {}),
            (
                "The same, with a hook's first imports",
                importing("mcp_cost.apps.claude_code.hooks"),
                {},
            ),
            ("The same, with all that a hook may import", importing(*every), {}),
            (
                "Command hook, PreToolUse",
                [*launcher, "hook", "claude-code", "PreToolUse"],
                home.event("PreToolUse", **call),
            ),
            (
                "Command hook, PostToolBatch",
                [*launcher, "hook", "claude-code", "PostToolBatch"],
                home.event("PostToolBatch", tool_calls=[call]),
            ),
            ("Status line", [*launcher, "statusline"], status),
        ):
            began = time.perf_counter()
            subprocess.run(
                command,
                input=json.dumps(payload).encode(),
                env=env,
                capture_output=True,
                check=True,
            )
            times.setdefault(name, []).append(1000 * (time.perf_counter() - began))
    medians = {name: statistics.median(values) for name, values in times.items()}
    baseline = next(iter(medians.values()))
    rows = [f"| {name} | {ms:.1f} ms | {ms / baseline:.2f}x |" for name, ms in medians.items()]
    return "\n".join(["| Process | Time | Of the baseline |", "|---|---|---|", *rows])


def run():
    with tempfile.TemporaryDirectory() as scratch:
        return f"{turn_table(Path(scratch))}\n\n{process_table(Path(scratch))}"


if __name__ == "__main__":
    print(run())
