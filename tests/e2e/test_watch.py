"""`watch`, `extend` and `stop`, beside the real Claude Code."""

import json

import pytest

from tests.support import rig
from tests.support.home import REPO, costing, runaway, served_usd
from tests.support.lines import SESSION
from tests.support.running import COMMAND

OURS = f"PYTHONPATH='{REPO}' {COMMAND}"


def test_a_person_answers_the_dialog_from_another_terminal_and_the_model_cannot(home):
    home.limit(session_usd=1)
    # The model's script outlives its call, leaves its parent, and waits for the question.
    (home.project / "later.sh").write_text(
        f"until [ -e asking ]; do sleep 0.1; done; {OURS} extend 50 --session {SESSION} 2> tried\n"
        "touch over\n"
    )
    plant = rig.bash('(env -i HOME="$HOME" PATH="$PATH" sh later.sh > /dev/null 2>&1 &)')
    steps = [
        *({"say": "go"}, {"wait": r"1\. Stop here", "timeout": 60}),
        {"sh": "touch asking; timeout 60 sh -c 'until [ -e over ]; do sleep 0.1; done'"},
        {"sh": f"{OURS} watch --json > seen; {OURS} extend 2 --session {SESSION[:8]}"},
        {"wait": "all finished", "timeout": 60},
    ]
    script = [costing(0.4, plant), *runaway(0.4, 2), costing(0.1, "all finished")]
    run = home.claude({"main": script}, "--session-id", SESSION, steps=steps, timeout=240)
    assert "Only a person can extend" in (home.project / "tried").read_text()
    (seen,) = json.loads((home.project / "seen").read_text())["sessions"]
    assert (seen["activity"], seen["limits"]["session_usd"]["limit"]) == ("asking", 1)
    assert served_usd(run) == 1.3


@pytest.mark.thorough
def test_a_stop_ends_a_headless_run_before_its_next_request(home, command):
    stop = rig.bash(f"{OURS} stop --all")
    run = home.claude({"main": [costing(0.1, stop), *runaway(0.1)]})
    assert (served_usd(run), "from a terminal" in run.result["result"]) == (0.1, True)
    assert "No guarded session is running" in command("watch")
