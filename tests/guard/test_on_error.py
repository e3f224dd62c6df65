"""Not knowing is not room: what follows when the guard, the config or the ledger is broken."""

import json
import os
import subprocess

import pytest

from mcp_cost import clock
from mcp_cost.guard import faults, handlers
from tests.support.home import REPO
from tests.support.relay import HEADLESS, Relay

SLIPS = {
    "a trailing comma": '{\n"limits": {"session_usd": 1,}}',
    "a comment": '{\n// mine\n"limits": {"session_usd": 1}}',
    "a misspelt limit": '{"limits": {\n"sesion_usd": 1}}',
    "a misplaced limit": '{\n"session_usd": 1}',
    "a value that is no number": '{"limits": {\n"session_usd": "one"}}',
}


def write(home, text):
    home.state.mkdir(exist_ok=True)
    (home.state / "config.json").write_text(text)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_new_session_does_not_start_on_a_guess(home, slip):
    write(home, SLIPS[slip])
    assert "config.json line 2" in Relay(home, env=HEADLESS).request(0.4)
    assert "config.json line 2" in faults.recent(home.paths, clock.now_ms())[1]


def test_nor_on_a_misspelt_variable(home):
    relay = Relay(home, env={**HEADLESS, "MCP_COST_SESION_USD": "1"})
    assert "MCP_COST_SESION_USD" in relay.request(0.4)


def test_a_running_session_keeps_its_limits_and_goes_on(home):
    home.limit(session_usd=1)
    relay = Relay(home, env=HEADLESS)
    write(home, SLIPS["a trailing comma"].replace("1", "9"))
    assert relay.spend_until_stopped(0.4) == 2


@pytest.mark.parametrize(
    ("text", "goes_on"),
    [
        ('{"on_error": "allow", "limits": {"sesion_usd": 1}}', True),
        ('{"on_error": "allow",}', True),
        ('{"mode": "off", "on_error": "block",}', True),
        ('{"mode": "observe",}', True),
        ('{"notices": {"burn_minutes": "soon"}}', True),
        ('{\n// "mode": "off"\n}', False),
        ('{/* "on_error": "allow" */}', False),
    ],
)
def test_a_broken_file_still_says_what_follows(home, text, goes_on):
    write(home, text)
    assert (Relay(home, env=HEADLESS).request(0.4) is None) == goes_on


def test_a_person_is_asked_once_and_mending_the_file_needs_no_yes(home):
    write(home, SLIPS["a comment"])
    relay = Relay(home)
    asked, other = relay.ask(), relay.ask("a")
    assert asked.reply["ask"]["options"] == ("Stop here", "Go on unchecked")
    assert other.verdict == "wait"
    asked.choose(1).end(0.1)
    assert other.again().verdict == "admit"

    second = Relay(home, "second")
    assert "limits cannot be checked" in second.request(0.1)
    write(home, "{}")
    assert "refuse" not in second.prompt()


def test_a_whole_number_may_have_a_point(home):
    home.configure(month_starts_on=15.0, limits={"month_usd": 1, "subagents_per_step": 3.0})
    assert Relay(home, env=HEADLESS).spend_until_stopped(0.4) == 2


def test_while_the_ledger_is_locked_all_sessions_share_what_was_last_left(home, monkeypatch):
    monkeypatch.setattr(faults, "LOCK_WAIT_S", 0.02)
    home.limit(day_usd=1)
    assert Relay(home, env=HEADLESS).spend_until_stopped(0.2, most=2) == 2
    home.db.execute("BEGIN EXCLUSIVE")
    sessions = [Relay(home, name, env=HEADLESS) for name in "abc"]
    assert [relay.request(0.3) for relay in sessions[:2]] == [None, None]
    assert "daily limit" in sessions[2].request(0.3)
    home.db.rollback()
    Relay(home, "later")
    assert not list(home.root.glob("mcp-cost-*/*.db"))


@pytest.mark.parametrize(("env", "verdict"), [(HEADLESS, "stop"), (None, "ask")])
def test_a_ledger_of_which_nothing_is_known_follows_on_error(home, env, verdict):
    os.makedirs(home.paths.ledger)
    assert Relay(home, env=env).ask().verdict == verdict


@pytest.mark.parametrize(
    ("config", "env", "says"),
    [
        ({}, HEADLESS, "refuse"),
        ({}, None, "fault"),
        ({"on_error": "block"}, None, "refuse"),
        ({"on_error": "allow"}, HEADLESS, None),
        ({"on_error": "block", "mode": "off"}, HEADLESS, None),
    ],
)
def test_a_bug_in_the_guard_follows_on_error(home, monkeypatch, config, env, says):
    home.configure(**config)
    relay = Relay(home, env=env)
    monkeypatch.setattr(handlers.gate, "admit", lambda _: 1 / 0)
    reply = relay.ask().reply
    assert {"refuse", "fault"} & set(reply) == ({says} if says else set())
    assert "ZeroDivisionError" in reply["user"][0]


def without_python(home, event="UserPromptSubmit", app=("claude-code",), **env):
    env = {**home.env, "MCP_COST_PYTHON": "/bin/false", "CLAUDE_CODE_SESSION_ID": "s", **env}
    command = ["sh", REPO / "hooks/run.sh", "hook", *app, event]
    done = subprocess.run(command, env=env, input="{}", capture_output=True, text=True, check=True)
    return json.loads(done.stdout or "{}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("config", "blocks"),
    [
        ({}, True),
        ({"on_error": "allow"}, False),
        ({"mode": "observe"}, False),
        ({"mode": "observe", "on_error": "block"}, True),
        ({"mode": "off", "on_error": "block"}, False),
    ],
)
def test_the_shell_follows_on_error_when_python_cannot(home, config, blocks, encoding):
    home.state.mkdir()
    (home.state / "config.json").write_text(json.dumps(config), encoding)
    assert ("decision" in without_python(home)) == blocks
    assert "could not run" in faults.recent(home.paths, clock.now_ms())[1]


def test_with_no_dialog_a_stop_is_the_question_and_the_next_prompt_a_yes(home):
    person = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}
    assert "next prompt goes on unchecked" in without_python(home, **person)["reason"]
    assert without_python(home, "PostToolBatch", **person)["continue"] is False
    assert without_python(home, **person) == without_python(home, "PostToolBatch", **person) == {}
    assert "decision" in without_python(home, CLAUDE_CODE_SESSION_ID="another", **person)


def test_a_session_of_an_older_release_is_told_to_start_again(home):
    assert "Start the session again" in without_python(home, app=())["reason"]
