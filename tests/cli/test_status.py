"""`status`, `log` and the terminal's controls."""

import json

import pytest

from mcp_cost import __version__, clock
from mcp_cost.cli.app import COMMANDS
from tests.support.home import REPO
from tests.support.lines import SESSION, response
from tests.support.relay import Relay


def test_status_in_an_empty_home_shows_the_standard_limits(home):
    limits = home.json("status")["limits"]
    assert {key: entry["limit"] for key, entry in limits.items() if entry["limit"]} == {
        "step_usd": 25,
        "session_usd": 100,
        "rate_usd_per_min": 3,
        "day_usd": 200,
        "subagents_per_step": 20,
    }
    assert "No session has run yet" in home.cli("status").stdout
    assert {path.stat().st_mode & 0o077 for path in (home.state, *home.state.iterdir())} == {0}


def test_status_reads_a_session_that_ran_without_the_guard(home):
    home.append(response(1.5))
    home.append(response(2, clock.now_ms(), session="other"), session="other")
    assert home.json("status", "--session", SESSION[:4])["limits"]["session_usd"]["used"] == 1.5
    assert home.json("status")["limits"]["session_usd"]["used"] == 2
    assert "There is no session 'nope'" in home.cli("status", "--session", "nope").stderr


def test_in_a_repository_status_shows_that_one_and_names_it(home, command):
    home.limit(project_month_usd=100)
    api, web, new = (home.root / name for name in ("api", "web", "new"))
    for folder in (api, web, new):
        (folder / ".git").mkdir(parents=True)
    for usd, folder in ((1, api), (3, web)):
        place = {"session": folder.name, "cwd": str(folder)}
        home.append(response(usd, clock.now_ms() + usd, **place), session=folder.name)
    found = [command("status", "--json", cwd=folder) for folder in (api, web, new)]
    assert [one["limits"]["project_month_usd"]["used"] for one in found] == [1, 3, 0]
    assert f"Session api of Claude Code, in {api}," in command("status", cwd=api)
    assert f"in {web}," in command("status", cwd=home.root)


def test_status_opens_with_the_tightest_limit_in_whole_cents(home, command):
    home.limit(step_usd=None, session_usd=9, day_usd=5)
    home.append(response(1.2345, clock.now_ms()))
    first = next(iter(command("status", "--json").items()))
    assert first == ("tightest", {"limit": "day_usd", "remaining_usd": 3.76})


def test_the_log_says_what_happened_and_who_caused_it(home):
    home.cli("limit", "session_usd", "1")
    home.cli("pause", env={"CLAUDECODE": "1"})
    relay = Relay(home, now_ms=clock.now_ms())
    relay.spend_until_stopped(0.4)
    relay.command("extend 1")
    entries = [(entry["kind"], entry["actor"]) for entry in home.json("log")["entries"]]
    assert entries == [
        ("change", "user"),
        ("denial", "model"),
        ("ask", "guard"),
        ("answer", "user"),
        ("stop", "guard"),
        ("grant", "user"),
    ]
    assert "Stopped at the session limit" in home.cli("log").stdout


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (("limit", "session_usd", "1"), True),
        (("limit", "preset", "strict"), True),
        (("resume",), True),
        (("limit", "session_usd", "101"), False),
        (("limit", "session_usd", "off"), False),
        (("limit", "ceilings.session_usd", "500"), False),
        (("limit", "mode", "observe"), False),
        (("limit", "timezone", "Asia/Tokyo"), False),
        (("pause",), False),
        (("uninstall",), False),
    ],
)
@pytest.mark.thorough(first=5)
def test_from_a_models_tool_call_the_terminal_only_tightens(home, arguments, allowed):
    done = home.cli(*arguments, env={"CLAUDECODE": "1"})
    assert (done.returncode == 0) == allowed == (home.state / "config.json").exists()


def test_help_lists_every_command_and_the_versions_agree(home):
    listed = home.cli("--help").stdout
    assert all(f"\n  {name} " in listed for name in COMMANDS)
    assert "..." not in listed.partition("Commands:")[2]
    assert json.loads((REPO / ".claude-plugin/plugin.json").read_text())["version"] == __version__
