import os
import subprocess
import time

import pytest

from mcp_cost import clock
from mcp_cost.cli.workspace import Workspace
from mcp_cost.features.watch import commands, live
from tests.support.lines import NOON_MS
from tests.support.running import Desk, at_the_limit
from tests.support.subscription import windows
from tests.support.terminal import on_terminal


@pytest.fixture
def desk(home):
    with Desk(home) as desk:
        yield desk


def seen(home, now_ms, *fields):
    found = [session.to_json() for session in live.running(home.db, home.paths, home.env, now_ms)]
    return [tuple(one[field] for field in ("session", *fields)) for one in found]


def test_time_left_ends_at_the_first_limit_and_is_only_for_those_at_work(home, desk):
    home.limit(session_usd=5, day_usd=11)
    fast, slow = desk.session("fast", NOON_MS), desk.session("slow", NOON_MS)
    fast.request(4)
    slow.request(1)
    fields = ("usd", "seconds_left", "first_limit")
    assert seen(home, NOON_MS + 1000, *fields) == [
        ("fast", 4, 75, "session_usd"),
        ("slow", 1, 360, "day_usd"),
    ]
    fast.send("SessionEnd", reason="other")
    slow.send("Stop")
    assert seen(home, NOON_MS + 1000, *fields) == [("slow", 1, None, None)]


def test_each_is_shown_by_name_with_what_it_does_and_those_in_need_come_first(home, desk, command):
    home.configure(limits={"session_usd": 1}, pace={"reserve_percent": 10, "wait_for_reset": True})
    subprocess.run(["git", "init", "-q", "-b", "billing"], cwd=home.project, check=True)
    named = {"type": "custom-title", "customTitle": "Move \x1b[2J[red]the " + "x" * 99}
    home.append(named, session="e-asks")
    idle, works, waits, stopped, asks = map(desk.session, ("a", "b", "c", "d", "e-asks"))
    idle.request(0.1), idle.send("Stop")
    works.start("one"), works.request(0.2)
    stopped.spend_until_stopped(0.5)
    at_the_limit(asks)
    resets_ms = clock.now_ms() // 1000 * 1000 + 2 * clock.HOUR_MS
    windows(waits, 95, 40, resets_ms, resets_ms + clock.DAY_MS).request(0.01)
    waits.ask()

    assert seen(home, clock.now_ms(), "activity", "agents", "until") == [
        ("e-asks", "asking", 0, None),
        ("d", "stopped", 0, None),
        ("c", "waiting", 0, clock.iso(resets_ms)),
        ("b", "working", 1, None),
        ("a", "idle", 0, None),
    ]
    shown = command("watch", COLUMNS=80).splitlines()
    assert shown[:3] == [
        "  asking   Move [2J[red]the xxxxxxxxxxxxxxxxxxxxxxxx…  $1.00 of $1 session limit",
        "           e-asks, Claude Code, project (billing)",
        "           At the session limit: $1.00 of $1.00 spent.",
    ]
    assert [line[:38] for line in shown if "% used" in line] == [
        "Claude Code, 5 hours: 95% used, resets",
        "Claude Code, week: 40% used, resets "
        + clock.local(resets_ms + clock.DAY_MS, None).strftime("%a")[:2],
    ]
    assert [line[:12] for line in live.needs_person(home.view(clock.now_ms()))] == [
        "d is stopped",
        "e-asks is as",
    ]


def test_a_key_acts_on_the_chosen_session_though_the_list_is_sorted_anew(home, desk, command):
    home.limit(session_usd=1)
    first, second = desk.session("first"), desk.session("second")
    command("status")  # Sets this process up as the terminal's.
    board = commands.Board(Workspace())
    board.press("s")
    held = at_the_limit(second)
    board.look()
    board.press("y")
    board.act()
    assert ("terminal" in first.request(0.1), held.again().verdict) == (True, "wait")


def test_on_a_terminal_keys_extend_and_stop(home, desk):
    home.limit(session_usd=1)
    with on_terminal(home, "watch") as (process, read_until):
        read_until("No guarded session is running")
        relay = desk.session("one")
        asked = at_the_limit(relay)
        read_until("At the session limit")
        os.write(read_until.terminal, b"e29\x7f\r")
        read_until("Telling one")
        while asked.again().verdict == "wait":
            time.sleep(0.05)
        read_until("limit is now $3.00")
        asked.end(0.1)
        os.write(read_until.terminal, b"sy")
        read_until("stops before its next request")
        assert "on an order from a terminal" in relay.request(0.1)
        os.write(read_until.terminal, b"q")
        assert process.wait(60) == 0
