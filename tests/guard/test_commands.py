"""A session's own limits, and the commands that alone may loosen them."""

import json

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, MINUTE_MS
from mcp_cost.ledger import decisions
from tests.support.relay import Relay


@pytest.fixture
def at_the_wall(home):
    home.limit(session_usd=1)
    relay = Relay(home, now_ms=clock.now_ms())
    assert relay.spend_until_stopped(0.4) == 2
    return relay


def test_a_tighter_file_applies_at_once(home):
    relay = Relay(home)
    relay.request(0.4)
    home.limit(session_usd=1)
    assert relay.spend_until_stopped(0.4) == 1


def test_a_looser_file_waits_for_reload_and_the_user_is_told_once(home, at_the_wall):
    home.limit(session_usd=2)
    assert all(at_the_wall.prompt()["refuse"] for _ in range(2))
    assert sum("/mcp-cost:reload" in text for text in at_the_wall.for_user) == 1
    assert "limits.session_usd from 1 to 2" in at_the_wall.command("reload")
    assert at_the_wall.spend_until_stopped(0.4) == 3


def test_a_typed_limit_does_not_carry_in_what_the_model_wrote_beside_it(home, at_the_wall):
    home.configure(mode="off", limits={"session_usd": 1}, ceilings={"step_usd": 999})
    at_the_wall.command("limit session_usd $2")
    assert at_the_wall.spend_until_stopped(0.4) == 3


def test_clear_starts_a_new_budget_under_the_same_pin(home, at_the_wall):
    home.limit(session_usd=999)
    at_the_wall.session, at_the_wall.total_usd = "after-clear", 0
    at_the_wall.send("SessionStart", source="clear")
    assert at_the_wall.spend_until_stopped(0.4) == 2


@pytest.mark.parametrize("origin", ["scheduled-trigger", "plugin", "peer", "unclassified"])
@pytest.mark.parametrize(
    "line",
    [
        "limit session_usd 9",
        "limit mode off",
        "limit preset standard",
        "extend 9",
        "pause",
        "reload",
    ],
)
def test_only_a_person_may_loosen(home, line, origin):
    home.configure(preset="strict", limits={"session_usd": 1})
    relay = Relay(home)
    relay.spend_until_stopped(0.4)
    assert "Only the user can loosen" in relay.command(line, origin)
    assert relay.prompt()["refuse"]
    assert decisions.recent(home.db, 1, kind="denial")[0].actor == "model"


def test_anyone_may_tighten(at_the_wall):
    assert at_the_wall.command("limit step_usd 1", "plugin").startswith("step_usd is now 1")


def test_extend_lifts_every_limit_that_stopped_the_session_and_the_days_only_today(home):
    home.limit(session_usd=1, day_usd=1, step_usd=1, month_usd=50)
    relay = Relay(home)
    relay.spend_until_stopped(0.4)
    assert relay.command("extend 1").count("is $2.00 for this session") == 3
    assert relay.spend_until_stopped(0.4) == 3
    relay.command("limit session_usd off")
    relay.command("limit step_usd off")
    relay.now_ms += DAY_MS
    relay.prompt()
    assert relay.spend_until_stopped(0.4) == 2


@pytest.mark.parametrize(
    ("typed", "minutes"), [("", 60), ("30m", 30), ("1h 30m", 90), ("2 hours", 120)]
)
def test_a_pause_ends_by_itself(at_the_wall, typed, minutes):
    at_the_wall.command(f"pause {typed}")
    at_the_wall.now_ms += (minutes - 1) * MINUTE_MS
    assert at_the_wall.request(0.4) is None
    at_the_wall.now_ms += MINUTE_MS
    assert "$1.20 of $1.00" in at_the_wall.request(0.4)


@pytest.mark.parametrize("from_terminal", [False, True])
def test_resume_ends_a_pause(home, at_the_wall, from_terminal):
    at_the_wall.now_ms -= MINUTE_MS
    at_the_wall.command("pause")
    assert at_the_wall.request(0.01) is None
    at_the_wall.request(0.4)
    home.cli("resume") if from_terminal else at_the_wall.command("resume")
    assert at_the_wall.request(0.4)


def test_a_terminal_pause_covers_new_sessions_and_running_ones_after_reload(home, at_the_wall):
    assert home.cli("pause", "2h").returncode == 0
    assert Relay(home, "new", clock.now_ms()).spend_until_stopped(0.4, most=5) == 5
    assert at_the_wall.prompt()["refuse"]
    at_the_wall.command("reload")
    assert at_the_wall.request(0.4) is None
    home.cli("resume")
    assert at_the_wall.request(0.4)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("limit", "Usage"),
        ("limit sesion_usd 5", 'Did you mean "session_usd"'),
        ("limit session_usd -5", "not an amount"),
        ("limit session_usd 5,50", "Write 5.50"),
        ("limit subagents_per_step 1.5", "not a whole number"),
        ("extend lots", "not an amount"),
        ("pause 30", "Write 30m for minutes"),
        ("pause 99d", "up to 7 days"),
    ],
)
def test_a_mistyped_command_says_how_to_type_it_and_changes_nothing(home, at_the_wall, line, says):
    assert says in at_the_wall.command(line)
    assert at_the_wall.prompt()["refuse"]
    assert json.loads((home.state / "config.json").read_text()) == {"limits": {"session_usd": 1}}


@pytest.mark.parametrize(
    "key", ["session_usd", "step_usd", "day_usd", "rate_usd_per_min", "session_output_tokens"]
)
@pytest.mark.parametrize("which", [0, 1])
def test_each_command_that_a_stop_offers_gets_the_work_going(home, key, which):
    limit = {"rate_usd_per_min": 0.2, "session_output_tokens": 100_000}.get(key, 1)
    home.configure(limits={key: limit}, on_rate_limit="stop")
    relay = Relay(home)
    while not (refusal := relay.request(0.4)):
        pass
    offer = refusal.split("/mcp-cost:")[1 + which].partition(" (")[0]
    relay.command(offer)
    assert relay.spend_until_stopped(0.4) >= 2


def test_a_fast_burn_is_not_said_again_within_ten_minutes(home):
    home.configure(notices={"burn_output_tokens": 25_000})
    relay, said = Relay(home), []
    for _ in range(12):
        relay.request(0.3)
        said.append(len(relay.tool_results()["context"]))
        relay.now_ms += MINUTE_MS
    assert said == [1, *[0] * 9, 1, 0]


def test_a_notice_that_arises_in_a_subagent_reaches_the_main_loop_too(home):
    home.configure(limits={"session_usd": 10}, notices={"prioritise_percent": 1})
    relay = Relay(home)
    relay.request(0.1, agent="a1")
    heard = [relay.tool_results(agent=agent)["context"] for agent in ("a1", "a1", None, None)]
    assert [len(notes) for notes in heard] == [1, 0, 1, 0]
    assert len(relay.for_user) == 1


def test_the_decision_log_is_bounded(home, monkeypatch):
    monkeypatch.setattr(decisions, "MOST_KEPT", 20)
    for n in range(50):
        decisions.record(home.db, decisions.LogEntry(n, "", "stop", "guard", "", "x" * 9999))
    kept = decisions.recent(home.db, 999)
    assert [(entry.at_ms, len(entry.text)) for entry in kept] == [(n, 600) for n in range(30, 50)]


def test_a_typed_limit_outranks_the_environment_for_this_session(home):
    relay = Relay(home, env={"MCP_COST_SESSION_USD": "1"})
    assert relay.spend_until_stopped(0.4) == 2
    assert "New sessions here get 1, from the environment" in relay.command("limit session_usd 2")
    assert relay.spend_until_stopped(0.4) == 3


@pytest.mark.parametrize("name", ["clear", "reload-plugins"])
def test_claude_codes_own_ways_out_are_for_the_user_alone(at_the_wall, name):
    replies = [
        at_the_wall.send("UserPromptExpansion", command_name=name, origin=origin).get("reply")
        for origin in ("scheduled-trigger", "composer")
    ]
    assert [reply is None for reply in replies] == [False, True]
