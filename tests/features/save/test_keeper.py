"""`save.cache` and `save.compact_at` in a running session, on a clock that the test moves."""

import json

import pytest

from mcp_cost import clock
from tests.support import lines, paused, subscription
from tests.support.idle import CONTEXT, Session
from tests.support.paused import OPUS

REFRESH_USD = (CONTEXT * paused.READ + paused.OUTPUT) / 1e6


def started(home, env=None, **config):
    home.configure(**{"save": {"cache": True}, **config})
    session = Session(home, env=env)
    session.prompt()
    session.work()
    return session


def with_habit(home, pause_s):
    paused.write(home, paused.with_pauses(pause_s, 40), session="earlier")
    home.scan()


def test_a_newcomer_gets_two_refreshes_in_each_pause_and_they_are_counted(home):
    session = started(home)
    before = home.ledger_usd()
    assert session.idle(800) == [270, 540]
    assert home.ledger_usd() - before == pytest.approx(2 * REFRESH_USD)
    kinds = home.db.execute("SELECT kind FROM charges ORDER BY at_ms").fetchall()
    assert kinds == [("request",), ("refresh",), ("refresh",)]
    assert "ask" not in session.prompt()  # Nothing says that the cache is cold.
    session.work(CONTEXT, 10)
    assert session.idle(86_400) == [270, 540]
    assert session.for_user == []


@pytest.mark.parametrize(
    ("pause_s", "lifetime", "made"),
    [(20, "5m", [270, 540]), (2400, "1h", [3540, 7080]), (30_000, "5m", [])],
)
def test_the_lifetime_and_the_refreshes_follow_the_users_own_pauses(home, pause_s, lifetime, made):
    with_habit(home, pause_s)
    session = started(home)
    assert (session.chosen["lifetime"], session.idle(86_400)) == (lifetime, made)


def test_no_edit_to_the_store_buys_more_than_six_refreshes(home):
    habits = {name: [[1] * 99, [1] * 99] for name in ("5m", "1h")}
    forged = {"at_ms": lines.NOON_MS, "lifetime": "5m", "habits": habits}
    home.db.execute("INSERT INTO meta VALUES ('save_plan', ?)", (json.dumps(forged),))
    assert len(started(home).idle(86_400)) == 6


@pytest.mark.parametrize(
    "config", [{"save": {}}, {"save": {"compact_at": 200_000}}, {"mode": "off"}]
)
def test_no_refresh_is_made_unless_chosen_even_if_one_is_proposed(home, config):
    session = started(home, **config)
    assert (session.idle(270), session.propose()) == ([], False)


def test_a_refresh_is_made_neither_early_nor_late(home):
    session = started(home)
    session.now_ms += 200_000
    assert not session.propose()
    session.now_ms += 95_000  # As after the computer slept.
    assert (session.propose(), session.idle(86_400)) == (False, [])


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("limit", ["step_usd", "session_usd", "day_usd"])
def test_a_refresh_that_would_pass_a_limit_by_missing_is_skipped_quietly(home, limit, mode):
    session = started(home, limits={limit: 1.3}, mode=mode, worst_case=False)
    told = list(session.for_user)
    assert (session.idle(290), session.for_user) == ([], told)
    session.work(CONTEXT, 10)  # The session itself was not stopped.


def test_refreshes_use_up_a_limit(home):
    # The request costs $0.752, a refresh $0.03, and one that misses $0.755.
    assert started(home, limits={"session_usd": 1.53}).idle(900) == [270]


def test_no_refresh_in_a_stopped_session(home):
    session = started(home, limits={"step_usd": 5}, on_limit="stop")
    ticket, _ = session.begin("helper", OPUS)
    session.end(ticket, 4, "helper", OPUS, output_tokens=200_000)
    assert session.begin("helper", OPUS)[1]
    assert (session.idle(270), session.propose()) == ([], False)


@pytest.mark.parametrize(("used", "made"), [(70, [270, 540]), (85, [])])
def test_no_refresh_at_the_reserve(home, used, made):
    session = started(home, pace={"reserve_percent": 20})
    resets = clock.iso(lines.NOON_MS + 2 * clock.HOUR_MS)
    session.coming = {
        "rateLimits": [{"kind": "five_hour", "percentUsed": used, "resetsAt": resets}]
    }
    session.work(CONTEXT, 10)
    assert session.idle(900) == made


def test_a_refresh_does_not_pass_off_its_sessions_old_allowance_as_new(home):
    session = started(home, pace={"reserve_percent": 20})
    subscription.report(session, 50)
    session.work(CONTEXT, 10)
    other = Session(home, subscription.OTHER, session.now_ms + 1000)
    subscription.report(other, 70)
    assert session.idle(300) == [270]
    assert subscription.remaining(subscription.pace_at(home, session.now_ms)) == {
        "short_window": 30
    }


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("SessionEnd", {}),
        ("SessionStart", {"source": "compact"}),
        ("Request", {"ticket": "slow", "model": OPUS}),
    ],
)
def test_no_refresh_after_exit_or_compaction_or_beside_a_request(home, event, fields):
    session = started(home)
    session.send(event, **fields)
    assert session.idle(900) == []


def test_no_refresh_of_a_small_context_another_model_or_a_whole_answer(home):
    assert started(home).idle(900, model="claude-sonnet-5-5") == []
    own = {"CLAUDE_CODE_EXTRA_BODY": '{"max_tokens": 4000}'}
    assert started(home, env=own).idle(900) == []
    session = started(home)
    session.work(0, 15_000)
    assert session.idle(900) == []


def test_waiting_for_a_subagent_is_a_pause(home):
    session = started(home)
    session.now_ms += 100_000
    session.work(0, 30_000, agent="helper")
    assert session.idle(200) == [170]


def test_after_a_miss_the_user_is_told_and_the_session_makes_no_more(home):
    session = started(home)
    assert session.idle(900, read=12_000) == [270]
    assert session.for_user == [
        "A refresh missed the prompt cache and cost $0.69, so this session makes no more."
    ]
    session.restart()
    session.work()
    assert session.idle(900) == []


def test_a_refresh_that_fails_ends_those_of_its_pause(home):
    session = started(home)
    assert session.idle(900, answered=False) == [270]
    session.work()
    assert session.idle(900) == [270, 540]


def test_the_lifetime_changes_only_when_the_cache_is_cold(home):
    with_habit(home, 1200)
    session = started(home, save={})
    home.configure(save={"cache": True})
    session.command("reload")
    assert session.work(CONTEXT, 10) is None
    assert session.idle(500) == [270]
    assert session.work(CONTEXT, 10) is None  # The refresh kept it warm.
    session.now_ms += 301_000
    assert session.work() == "1h"

    home.configure(save={"cache": False})
    assert session.work(CONTEXT, 10) == "1h"
    assert session.idle(3601) == []
    assert session.work() is None


def test_a_resumed_session_keeps_its_warm_lifetime_and_sends_nothing_unbidden(home):
    with_habit(home, 2400)
    session = started(home)
    session.send("SessionEnd")
    home.db.execute("DELETE FROM charges WHERE session = 'earlier'")
    resumed = Session(home, now_ms=session.now_ms + 3_000_000, source="resume")
    assert resumed.idle(550) == []
    assert resumed.work(CONTEXT, 10) == "1h"


OWN = {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "500000"}


@pytest.mark.parametrize(
    ("env", "lifetime", "window"),
    [
        ({}, "1h", 233_000),
        (OWN, None, None),
        ({"FORCE_PROMPT_CACHING_5M": "1"}, None, 233_000),
        ({**OWN, "MCP_COST_CHOSEN": "5m,500000"}, "1h", 233_000),  # A relay before set them.
    ],
)
def test_the_users_own_variables_are_left_alone(home, env, lifetime, window):
    with_habit(home, 2400)
    session = started(home, env, save={"cache": True, "compact_at": 200_000})
    assert session.chosen == {"lifetime": lifetime, "window": window}


def test_an_edit_to_the_config_switches_nothing_on_in_a_running_session(home):
    session = started(home, save={})
    home.configure(save={"cache": True, "compact_at": 200_000})
    session.work(CONTEXT, 10)
    assert (session.idle(900), session.chosen["window"]) == ([], None)
