import json

import pytest
from click.testing import CliRunner

from mcp_cost import clock
from mcp_cost.cli.app import cli
from mcp_cost.errors import UserError
from mcp_cost.features.jobs.check import parse_since
from tests.support import lines
from tests.support.relay import Relay


@pytest.fixture
def check(home, monkeypatch):
    home.limit(session_usd=1)
    monkeypatch.chdir(home.project)

    def check(*arguments):
        done = CliRunner().invoke(cli, ["check", "--json", *arguments], env=home.env)
        return done.exit_code, json.loads(done.stdout)

    return check


def ago(minutes):
    return clock.now_ms() - minutes * clock.MINUTE_MS


def guarded(home, name, minutes_ago, requests=1):
    relay = Relay(home, name, ago(minutes_ago))
    relay.spend_until_stopped(0.4, requests)
    relay.send("SessionEnd")


def unguarded(home, name, minutes_ago):
    line = lines.response(0.4, ago(minutes_ago), session=name, cwd=str(home.project))
    home.append(line, session=name)


def test_since_finds_a_stop_that_a_later_run_hides(home, check):
    guarded(home, "first", 20, requests=5)
    guarded(home, "second", 10)
    assert check()[0] == check("--since", "15m")[0] == 0
    code, found = check("--since", "30m")
    assert (code, found["session"], found["limit"]) == (1, "first", "session_usd")
    assert [(run["usd"], run["stopped"]) for run in found["runs"]] == [(0.8, True), (0.4, False)]


@pytest.mark.parametrize("name", ["first", "another"])
def test_an_unguarded_run_fails_whether_it_is_new_or_resumed(home, check, name):
    guarded(home, "first", 20)
    unguarded(home, name, 10)
    code, found = check()
    assert (code, found["session"], found["guarded"]) == (4, name, False)
    guarded(home, "last", 5)
    assert (check()[0], check("--since", "15m")[0], check("--since", "7m")[0]) == (0, 4, 0)


def test_a_run_with_enforcing_switched_off_is_unguarded(home, check):
    home.configure(mode="off")
    guarded(home, "first", 20)
    code, found = check()
    assert (code, "off" in found["unguarded_reason"]) == (4, True)


def test_with_no_run_it_says_so(check):
    code, found = check()
    assert (code, found["session"], found["guarded"], found["stopped"]) == (0, None, False, False)


@pytest.mark.parametrize(
    "text",
    [
        "90m",
        " 1h 30m ",
        "1700000000",
        "@1700000000.0",
        "2023-11-14T22:13:20Z",
        "2023-11-14 23:13:20",
    ],
)
def test_a_time_as_scripts_write_it(text):
    since_ms = 1_700_000_000_000
    assert parse_since(text, since_ms + 90 * 60_000, clock.zone("Europe/Berlin")) == since_ms


@pytest.mark.parametrize("text", ["", "90", "soon", "2023-13-01", "2999-01-01"])
def test_a_time_that_would_check_nothing_is_refused(text):
    with pytest.raises(UserError, match=r"not a time|in the future"):
        parse_since(text, 1_700_000_000_000, None)
