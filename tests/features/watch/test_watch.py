import signal
import subprocess
from contextlib import ExitStack

import pytest

from mcp_cost import clock
from mcp_cost.apps.claude_code import ways
from mcp_cost.features.watch import live
from mcp_cost.guard.guard import Guard
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.terminal import on_terminal


@pytest.fixture
def running(home):
    """Start a session, with a process of its own that stands for Claude Code."""
    with ExitStack() as stack:

        def start(session, now_ms):
            process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))

            class InProcess(Relay):
                def restart(self):
                    self.guard = Guard(self.env, ways.relay(self.env, process.pid, scans=False))

            relay = InProcess(home, session, now_ms)
            relay.prompt()
            return relay

        yield start


def seen(home, now_ms):
    found = [session.to_json() for session in live.running(home.db, home.paths, home.env, now_ms)]
    return {s["session"]: (s["usd"], s["seconds_left"], s["first_limit"]) for s in found}


def test_time_left_ends_at_the_first_limit_and_shared_ones_run_down_faster(home, running):
    home.limit(session_usd=5, day_usd=11)
    fast, slow = running("fast", NOON_MS), running("slow", NOON_MS)
    fast.request(4)
    slow.request(1)
    assert seen(home, NOON_MS + 1000) == {
        "fast": (4, 75, "session_usd"),
        "slow": (1, 360, "day_usd"),
    }
    fast.send("SessionEnd", reason="other")
    assert seen(home, NOON_MS + clock.HOUR_MS) == {"slow": (1, None, None)}


def test_on_a_terminal_the_view_follows_the_spend_until_ctrl_c(home, running):
    home.limit(session_usd=3)
    with on_terminal(home, "watch") as (process, read_until):
        read_until("No guarded session is running")
        relay = running("12345678-live", clock.now_ms())
        relay.request(1)
        row = read_until("10m (session)").splitlines()
        assert [line.split()[:6] for line in row if "10m" in line][-1] == [
            *("12345678", "project", "$1.00/$3", "$1.00/$25", "$0.20/$3", "healthy")
        ]
        relay.spend_until_stopped(1)
        read_until("stopped")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
