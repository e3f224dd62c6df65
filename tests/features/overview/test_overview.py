"""The bare `mcp-cost`."""

import json
import os
import sys

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS
from tests.features.reports.charged import charge
from tests.support.lines import NOON_MS, SESSION, response
from tests.support.relay import Relay
from tests.support.subscription import measure_week


@pytest.fixture
def overview(command, monkeypatch):
    monkeypatch.setattr(clock, "now_ms", lambda: NOON_MS + 1000)
    return lambda: " ".join(command(COLUMNS=80).split())


@pytest.fixture
def installed(home):
    home.claude_dir.mkdir(exist_ok=True)
    settings = {"enabledPlugins": {"mcp-cost@mcp-cost": True}}
    (home.claude_dir / "settings.json").write_text(json.dumps(settings))


def test_with_nothing_yet_it_succeeds_and_says_how_to_begin(overview, monkeypatch, tmp_path):
    assert "No coding agent has any history yet" in overview()
    assert "`mcp-cost install`" in overview()
    assert "$" not in overview()
    (tmp_path / "cache/env").mkdir(parents=True)
    (tmp_path / "cache/CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "cache/env"))
    assert "`uv tool install`" in overview()


@pytest.mark.usefixtures("installed")
def test_it_shows_each_apps_spend_and_what_is_left_on_one_screen(home, command, overview):
    home.limit(day_usd=10)
    home.append(response(4), response(8, NOON_MS - 2 * DAY_MS), response(2, NOON_MS - 29 * DAY_MS))
    home.append(response(64, NOON_MS - 30 * DAY_MS))
    charge(home, 1, "codex", "gpt-5.4", "plan", NOON_MS - DAY_MS)
    text = overview()
    assert "Claude Code $4.00 $12.00 $14.00 Codex $0.00 $1.00 $1.00 not guarded" in text
    assert "Total $4.00 $13.00 $15.00" in text
    assert "$1.00 is use of a plan" in text
    assert "$6.00 of the daily limit of $10.00 is left. It resets in 12h." in text
    lines = command(COLUMNS=80).splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)
    heights = [sum(line[6:].ljust(60)[2 * day] == "█" for line in lines[5:9]) for day in range(30)]
    assert heights == [1, *[0] * 26, 4, 0, 2]


@pytest.mark.usefixtures("installed")
def test_a_subscribers_allowance_binds_before_a_far_limit(home, overview):
    measure_week(home, 30, 80, NOON_MS)
    assert "20% of Claude Code's weekly window is left" in overview()


@pytest.mark.usefixtures("installed")
def test_the_next_step_follows_from_the_history(home, overview):
    assert "Next Start a session" in overview()
    for n in range(20):
        home.append(response(0.1, NOON_MS - DAY_MS, session=f"s{n}"), session=f"s{n}")
    assert "Next `mcp-cost suggest`" in overview()
    home.limit(day_usd=50)
    assert "Next `mcp-cost why month`" in overview()
    home.append(response(6))
    assert "`mcp-cost why today` says what changed" in overview()


def test_a_session_that_waits_for_an_answer_is_named(home, overview):
    home.limit(session_usd=1)
    relay = Relay(home, pid=os.getpid())
    relay.ask().end(1)
    assert "Needs you" not in overview()
    assert relay.ask().verdict == "ask"
    assert SESSION[:8] in overview().partition("Needs you")[2]
