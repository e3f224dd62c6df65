"""What `save` predicts for a scripted session, beside what Claude Code then spends."""

import json
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from mcp_cost import clock
from mcp_cost.features.save import forecast, history, replay
from tests.support import paused, rig
from tests.support.home import SHARED, Home

PUBLISHED = SHARED / "data/real/team-sessions.tar.xz"
PAUSE_S = 320
# As long as the summaries of published sessions, with the analysis that Claude Code drops.
SUMMARY = rig.turn(f"<summary>{'what was done. ' * 800}</summary>", usage={"output_tokens": 5000})


def with_a_pause(home):
    script, steps = [paused.wordy(n) for n in range(20)], []
    for n in range(2):
        script += [rig.turn(rig.bash(f"echo {n}")), rig.turn(f"done {n}")]
        steps += [{"sleep": PAUSE_S * n}, {"say": "go"}, {"wait": f"done {n}", "timeout": 90}]
    steps += [{"say": "/exit"}, {"sleep": 3}]
    return home.claude({"main": script}, model=paused.OPUS, steps=steps, cache=True)


def growing(home):
    script = [paused.wordy(n) if n < 35 else rig.turn(rig.bash(f"echo {n}")) for n in range(200)]
    scenario = {"main": script, "compact": [SUMMARY] * 9}
    return home.claude(scenario, model=paused.OPUS, cache=True, timeout=300)


CASES = {
    f"24 requests, and a pause of {PAUSE_S} s": with_a_pause,
    "201 requests, growing past 200,000 tokens": growing,
}


def row(name):
    """Run it, apply what `save` then advises, and run it again."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home = Home(scratch)
        home.configure(limits={"rate_usd_per_min": None}, notices={"cold_cache_usd": None})
        without = paused.served_usd(CASES[name](home))
        advice = home.json("save", "--apply", "--yes")
        chosen = json.loads((home.state / "config.json").read_text())["save"]
        spent = paused.served_usd(CASES[name](home))
    predicted = without - advice["together_usd"]
    figures = " | ".join(f"${usd:.2f}" for usd in (without, predicted, spent))
    keys = ", ".join(f"`save.{key}`" for key in chosen)
    return f"| {name} | {keys} | {figures} | {predicted / spent - 1:+.1%} |"


def published():
    """The replay of two periods, and of the later with a larger context after compaction."""
    if not PUBLISHED.exists():
        return f"The published sessions are not at {PUBLISHED}."
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(PUBLISHED) as archive:
        home = Home(scratch)
        archive.extractall(home.claude_dir, filter="data")
        periods = (("--until", "2026-02"), ("--since", "2026-04-01"))
        shown = "\n".join(home.cli("save", *p).stdout.partition("Nothing was")[0] for p in periods)
        view = home.view(clock.now_ms())
        period = history.Period(clock.parse_iso("2026-04-01T00:00:00Z"), clock.FOREVER_MS)
        with mock.patch.object(replay, "CARRIED_TOKENS", 30_000):
            found = forecast.replay(view.db, view.prices, period, 200_000, view.now_ms)
        share = found.together.saving / history.spend(view.db, period).cost
    return f"{shown}\nWith 30,000 tokens carried over a compaction, all together save {share:.1%}."


def run():
    head = ["| Session | Applied | Before | Predicted | Then spent | Error |", "|---" * 6 + "|"]
    with ThreadPoolExecutor() as pool:
        return "\n".join([*head, *pool.map(row, CASES), "", published()])
