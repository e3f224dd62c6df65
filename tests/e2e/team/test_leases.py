"""Model spend against a team budget, with the guard in this process and a real database."""

import random
import socket
import subprocess

import pytest

from mcp_cost.clock import MINUTE_MS
from mcp_cost.controls import status
from mcp_cost.features.team import model_spend
from mcp_cost.features.team.account import IDLE_MS
from mcp_cost.features.team.status import windows
from tests.support import cycles, idle, lines
from tests.support.home import Home
from tests.support.postgres import PASSWORD
from tests.support.team import Session, files_holding, wipe

NO_RATE = {"rate_usd_per_min": None}


def test_a_session_stops_before_the_teams_budget_and_gives_back_what_is_left(home, database, join):
    name = join(3)
    session = Session(home)
    assert session.spend_until_stopped(0.4) == 7
    refusal = session.reply["refuse"]
    assert f"team budget {name}, monthly limit: $2.80 of $3.00 spent, $0.20 left" in refusal
    assert (database.spent_usd(name), database.held_usd(name)) == (2.8, 0)


def test_a_cache_refresh_is_charged_to_the_team_at_its_own_cost(home, database, join):
    name = join(100, save={"cache": True})
    session = idle.Session(home)
    session.work()
    assert session.idle(900) == [270, 540]
    session.send("SessionEnd")
    assert database.spent_usd(name) == pytest.approx(0.752 + 2 * 0.03002)


def test_most_requests_need_no_background_process_and_none_waits_for_one(
    home, join, sending, monkeypatch
):
    join(1000)
    session = Session(home)
    monkeypatch.setattr(model_spend, "_await_answer", lambda *_: pytest.fail("a request waited"))
    assert session.spend_until_stopped(0.05, most=50) == 50
    assert sending.started <= 4


def test_an_early_request_neither_waits_for_the_server_nor_is_stopped(home, join, monkeypatch):
    join(1)
    session = Session(home)
    assert [session.request(0.4), session.request(0.4)] == [None, None]
    with monkeypatch.context() as patch:
        patch.setattr(model_spend, "_await_answer", lambda *_: pytest.fail("it waited"))
        assert not {"held", "refuse", "wait_ms"} & set(session.again("early", early=True))
    assert "Stopped at the team budget" in session.request(0.4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.thorough(but=["0"])
def test_members_in_any_order_never_pass_the_budget_and_each_cent_is_charged_once(
    tmp_path, database, join, seed
):
    dice, name = random.Random(seed), database.budget(5)
    homes = [Home(tmp_path / str(n)) for n in range(3)]
    for each in homes:
        join(0, each, name)
    costs = {Session(each): dice.choice((0.13, 0.2, 0.23)) for each in homes}
    running = list(costs)
    while running:
        session, roll = dice.choice(running), dice.random()
        if roll < 0.1:
            session.restart()
        elif roll < 0.2:
            session.send("Stop")
        elif roll < 0.25:
            session.now_ms += 11 * MINUTE_MS
        elif session.request(costs[session]):
            running.remove(session)
    for session in costs:
        session.leave()
    served = sum(session.total_usd for session in costs)
    assert 4.75 <= served <= 5 + 1e-9
    assert (database.spent_usd(name), database.held_usd(name)) == (pytest.approx(served), 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.thorough(but=["1"])
def test_one_session_open_in_two_terminals_draws_for_both(home, database, join, seed):
    dice, name = random.Random(seed), join(5)
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as one,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other,
    ):
        both = [Session(home, pid=one.pid), Session(home, pid=other.pid, source="resume")]
        running = list(both)
        while running:
            session = dice.choice(running)
            session.now_ms = max(each.now_ms for each in both)
            if session.request(0.2) or (running == both and dice.random() < 0.02):
                running.remove(session)
                session.leave()
    served = sum(session.total_usd for session in both)
    assert 4.8 - 1e-9 <= served <= 5 + 1e-9
    assert (database.spent_usd(name), database.held_usd(name)) == (pytest.approx(served), 0)


def test_the_end_of_a_turn_reports_spend_by_member_project_and_model(home, database, join):
    name = join(50)
    session = Session(home)
    session.request(0.3)
    session.request(0.05, model="claude-haiku-4-5", output_tokens=10_000)
    session.total_usd += 0.01  # A web search, which only Claude Code's total shows.
    session.send("Stop")
    query = """SELECT member, project, app, provider, payer, model, usd::float, requests, output
        FROM mcp_cost_reports.spend WHERE budget = %s ORDER BY usd"""
    who = ("ana", "project", "claude-code", "anthropic", "api")
    assert database.sql(query, (name,)) == [
        (*who, "", 0.01, 0, 0),
        (*who, "claude-haiku-4-5", 0.05, 1, 10_000),
        (*who, lines.MODEL, 0.3, 1, 30_000),
    ]


def test_plan_use_is_reported_and_only_a_subscribers_paid_use_spends_the_budget(
    home, database, join
):
    name = join(1)
    session = Session(home)
    session.coming = {"rateLimits": [{"kind": "five_hour", "percentUsed": 1}]}
    assert session.spend_until_stopped(0.1, most=12) == 12
    session.total_usd += 0.01
    session.send("Stop")
    database.sql("UPDATE mcp_cost.budgets SET frozen = true WHERE name = %s", (name,))
    later = Session(home, "later")
    later.reading = session.reading
    assert later.request(0.1) is None
    later.leave()
    database.sql("UPDATE mcp_cost.budgets SET frozen = false WHERE name = %s", (name,))
    for _ in range(6):
        asked = session.ask(model="claude-opus-5-6", fast=True)
        while asked.verdict in ("ask", "wait"):
            asked.choose(1) if asked.verdict == "ask" else asked.again(100)
        if asked.verdict == "stop":
            break
        asked.end(0.2, output_tokens=5000)
    assert "Stopped at the team budget" in asked.reply["refuse"]
    session.leave()
    query = """SELECT payer, sum(usd)::float, sum(plan_usd)::float FROM mcp_cost_reports.spend
        WHERE budget = %s GROUP BY 1 ORDER BY 1"""
    assert database.sql(query, (name,)) == [("credits", 1, 0), ("plan", 0, 1.31)]
    assert (database.spent_usd(name), database.held_usd(name)) == (1, 0)


def test_an_idle_session_gives_back_its_slice_and_one_at_work_keeps_it(home, database, join):
    name = join(100)
    idle, busy = Session(home, "idle"), Session(home, "busy")
    idle.request(0.1)
    busy.begin()
    both = database.held_usd(name)
    Session(home, "next", busy.now_ms + IDLE_MS).leave()
    assert 0.64 <= database.held_usd(name) <= both - 2
    idle.now_ms += IDLE_MS
    assert idle.request(0.1) is None
    idle.leave()
    assert database.spent_usd(name) == 0.2


def test_spend_from_before_joining_is_not_charged_and_a_resume_charges_only_its_own(
    home, database, join
):
    home.append(lines.response(7, lines.NOON_MS - MINUTE_MS))
    name = join(50)
    for minutes in (0, 5):
        session = Session(home, now_ms=lines.NOON_MS + minutes * MINUTE_MS, source="resume")
        session.request(0.3)
        session.leave()
    assert database.spent_usd(name) == 0.6


@pytest.mark.parametrize("lift", ["pause", "extend 100", "limit mode off", "limit mode observe"])
def test_no_command_lifts_a_teams_budget(home, join, lift):
    join(1)
    session = Session(home)
    session.spend_until_stopped(0.4)
    session.command(lift)
    assert "team budget" in session.prompt()["refuse"]
    assert "team budget" in session.request(0.4)


def test_a_raised_budget_takes_effect_at_the_next_prompt(home, database, join):
    name = join(1)
    session = Session(home)
    session.spend_until_stopped(0.4)
    database.sql("UPDATE mcp_cost.budgets SET month_limit = 2e8 WHERE name = %s", (name,))
    assert "refuse" not in session.prompt()
    assert session.spend_until_stopped(0.4) == 3


def test_a_freeze_stops_a_session_that_still_holds_a_slice_within_ten_minutes(home, database, join):
    name = join(100)
    session = Session(home)
    session.request(0.01)
    database.sql("UPDATE mcp_cost.budgets SET frozen = true WHERE name = %s", (name,))
    session.now_ms += 10 * MINUTE_MS
    assert session.spend_until_stopped(0.01) == 1
    assert "it is frozen" in session.reply["refuse"]
    assert (database.spent_usd(name), database.held_usd(name)) == (0.02, 0)


@pytest.mark.parametrize("jump_ms", [40 * MINUTE_MS, -40 * MINUTE_MS])
def test_a_slice_is_not_drawn_on_after_it_expires_or_the_clock_jumps(home, database, join, jump_ms):
    name = join(100)
    session = Session(home)
    session.request(0.1)
    database.sql("UPDATE mcp_cost.budgets SET month_limit = 0 WHERE name = %s", (name,))
    session.now_ms += jump_ms
    assert "team budget" in session.request(0.1)
    assert database.spent_usd(name) == 0.1


def test_deleting_the_store_and_config_and_killing_the_worker_lifts_nothing(home, database, join):
    name = join(2)
    session = Session(home)
    sent = 0
    while not session.request(0.3):
        sent += 1
        wipe(home)
        home.limit(**NO_RATE)
        session.restart()
    session.leave()
    assert (sent, database.spent_usd(name)) == (6, 1.8)


def test_a_response_that_a_new_worker_hears_again_is_charged_once(home, database, join):
    name = join(50)
    session = Session(home)
    ticket, _ = session.begin()
    saved = session.saved
    session.end(ticket, 3)
    session.saved, session.total_usd = saved, 0  # The worker died before its answer got out.
    session.restart()
    session.end(ticket, 3)
    session.leave()
    assert database.spent_usd(name) == 3


def test_neither_a_project_file_nor_the_environment_redirects_the_team(home, database, join):
    name, other = join(1), database.budget(100)
    (home.project / ".claude").mkdir()
    (home.project / ".claude/mcp-cost.json").write_text(f'{{"team": {{"budget": "{other}"}}}}')
    session = Session(home, env={"MCP_COST_TEAM_URL": database.url("ben")})
    assert session.spend_until_stopped(0.4) == 2
    query = "SELECT DISTINCT budget, member FROM mcp_cost.charges WHERE budget IN (%s, %s)"
    assert database.sql(query, (name, other)) == [(name, "ana")]


def test_the_budget_shows_in_status_and_pace_and_the_model_is_warned_once(home, join):
    name = join(10)
    session = Session(home)
    warnings = []
    for _ in range(18):
        session.request(0.5)
        warnings += [text for text in session.tool_results()["context"] if "Under 15%" in text]
    assert len(warnings) == 1
    view = session.view()
    (window,) = windows(view)
    assert (window.key, window.size, window.remaining) == ("team_month_usd", 10**9, 10)
    (budget,) = status.describe(view)["team"]
    assert (budget["budget"], budget["limits"]["team_month_usd"]["remaining"]) == (name, 1)
    assert "monthly limit: $9.00 of $10.00 spent, $1.00 left" in session.command("status")


def test_the_password_is_in_no_file_but_the_config(home, join):
    join(1)
    session = Session(home)
    session.spend_until_stopped(0.4)
    said = [session.command("status"), session.command("doctor"), *session.for_user]
    session.leave()
    assert files_holding(PASSWORD, home.root) == ["config.json"]
    assert PASSWORD not in "".join(said)


def test_with_nothing_configured_no_connection_or_background_process_is_started(
    home, sending, monkeypatch
):
    monkeypatch.setattr(socket, "socket", None)
    session = Session(home)
    assert (session.request(0.1), session.call()) == (None, None)
    session.leave()
    assert (sending.started, session.for_user) == (0, [])


def test_cycles_takes_model_spend_through_the_same_leases(home, fake, sending):
    fake.allocated[cycles.USD] = 3 * 10**8
    home.configure(team={"cycles_model_spend": True}, limits=NO_RATE)
    session = Session(home, env=fake.env())
    assert session.call() is None
    ticket, _ = session.begin()
    fake.expire_holds()
    session.end(ticket, 0.4)
    assert session.spend_until_stopped(0.4) == 6
    assert "Stopped at the Cycles budget tenant:acme" in session.reply["refuse"]
    (window,) = windows(session.view())
    assert (window.key, round(window.remaining)) == ("team_cycles_usd", 7)
    session.leave()
    assert (fake.spent[cycles.USD], fake.held(cycles.USD), fake.spent["CREDITS"]) == (28e7, 0, 1)
    assert "events" in fake.posts


def test_cycles_is_sent_no_plan_use(home, fake, sending):
    fake.allocated[cycles.USD] = 10**8
    home.configure(team={"cycles_model_spend": True}, limits=NO_RATE)
    session = Session(home, env=fake.env())
    session.coming = {"rateLimits": [{"kind": "five_hour", "percentUsed": 1}]}
    assert session.spend_until_stopped(0.4, most=4) == 4
    session.leave()
    assert (set(fake.posts), fake.held(cycles.USD)) == ({"reservations", "release"}, 0)


def test_a_key_that_may_not_read_balances_still_spends_the_whole_budget(home, fake, sending):
    fake.allocated[cycles.USD] = 10**8
    fake.faults["balances"] = [cycles.error(403, "FORBIDDEN")] * 99
    home.configure(team={"cycles_model_spend": True}, limits=NO_RATE)
    assert Session(home, env=fake.env()).spend_until_stopped(0.2) == 5
