"""`watch`, beside the real Claude Code."""

import sys

from tests.support import rig
from tests.support.home import REPO, costing, tool_result


def test_a_real_session_is_listed_while_it_runs_and_not_afterwards(home, command):
    look = rig.bash(f"PYTHONPATH='{REPO}' '{sys.executable}' -m mcp_cost watch --json")
    run = home.claude({"main": [costing(0.5, rig.bash("true")), rig.turn(look)]})
    (session,) = tool_result(run.requests[-1])["sessions"]
    assert (session["session"], session["state"]) == (run.result["session_id"], "enforce")
    assert 0.5 <= session["usd"] < 0.6
    assert "No guarded session is running" in command("watch")
