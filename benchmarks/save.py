"""What `save` predicts for a scripted session, beside what Claude Code then spends."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.support import paused, rig
from tests.support.home import Home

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
        home.limit(rate_usd_per_min=None)
        without = paused.served_usd(CASES[name](home))
        replay = home.json("save", "--apply", "--yes")
        chosen = json.loads((home.state / "config.json").read_text())["save"]
        spent = paused.served_usd(CASES[name](home))
    predicted = without - replay["together_usd"]
    figures = " | ".join(f"${usd:.2f}" for usd in (without, predicted, spent))
    keys = ", ".join(f"`save.{key}`" for key in chosen)
    return f"| {name} | {keys} | {figures} | {predicted / spent - 1:+.1%} |"


def run():
    head = ["| Session | Applied | Before | Predicted | Then spent | Error |", "|---" * 6 + "|"]
    with ThreadPoolExecutor() as pool:
        return "\n".join([*head, *pool.map(row, CASES)])
