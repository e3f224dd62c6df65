"""A team budget whose server is down, slow to start, or answers wrongly."""

import random
import sys

import pytest

from mcp_cost import clock
from mcp_cost.apps.claude_code import ways
from mcp_cost.clock import MINUTE_MS
from mcp_cost.controls import status
from mcp_cost.features.team import background
from mcp_cost.features.team.backend import MALFORMED, REFUSED, UNREACHABLE, Expense, ServerAnswer
from mcp_cost.features.team.postgres import Postgres
from mcp_cost.ledger.db import Transaction
from mcp_cost.money import USD
from tests.support import lines
from tests.support.home import BARE_PYTHON
from tests.support.relay import HEADLESS
from tests.support.team import Session, eventually, wipe


class Answering:
    """A server that gives one answer to everything."""

    def __init__(self, outcome):
        self.outcome = outcome

    def __getattr__(self, _):
        return lambda *_: self.outcome


def go_down(sending):
    sending.wrap = lambda _: Answering(ServerAnswer(UNREACHABLE, why="the connection failed"))


def come_back(sending):
    sending.wrap = lambda backend: backend


def test_an_outage_is_told_once_backs_off_keeps_local_limits_and_is_paid_for_later(
    home, database, join, sending
):
    name = join(50, limits={"session_usd": 3})
    session = Session(home)
    go_down(sending)
    assert session.spend_until_stopped(0.1) == 30
    assert "session limit" in session.reply["refuse"]
    assert sum("cannot be reached" in text for text in session.for_user) == 1
    assert sending.started == 2
    assert "$3.00 is kept to be charged" in status.render(session.view())
    session.leave()
    later = Session(home, "another", session.now_ms)
    assert database.spent_usd(name) == 0
    come_back(sending)
    later.leave()
    assert (database.spent_usd(name), database.held_usd(name)) == (3, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_machines_sessions_share_what_it_last_knew_to_be_left(
    home, database, member, join, sending, seed
):
    dice, name = random.Random(seed), join(60, on_error=("ask", "allow")[seed % 2])
    member(name, "ben").record("a", Expense(40 * USD))
    member(name, "ben").reserve("b", Expense(seed * 7 * USD), 30 * MINUTE_MS)
    sessions = [Session(home, "first", env=HEADLESS)]
    sessions[0].request(0.3)
    go_down(sending)
    sessions += [Session(home, f"s{n}", env=HEADLESS) for n in range(2)]
    sent = dict.fromkeys(sessions)
    while sent:
        session = dice.choice(list(sent))
        session.now_ms = max(one.now_ms for one in sessions)
        if sent[session]:
            session.answer(*sent[session])
            sent[session] = None
        elif "refuse" in session.again(ticket := f"{session.session}:{session.total_usd}"):
            assert "of what it last knew to be left" in session.reply["refuse"]
            del sent[session]
            session.leave()
        elif "wait_ms" not in session.reply:
            sent[session] = ticket, dice.choice((0.05, 0.3, 0.64)), session.reply.get("cap")
    served, left = sum(session.total_usd for session in sessions), 20 - 7 * seed
    assert left - 0.64 <= served <= left + 1e-9
    come_back(sending)
    Session(home, "later", session.now_ms + 10 * MINUTE_MS).leave()
    assert database.spent_usd(name) == pytest.approx(40 + served)


def test_charges_that_got_through_after_the_last_figures_are_not_spent_again(home, join, sending):
    join(2)
    session = Session(home)
    ticket, _ = session.begin()

    def failing_after_a_charge(backend):
        backend.balance = Answering(ServerAnswer(UNREACHABLE, why="it went down")).balance
        return backend

    sending.wrap = failing_after_a_charge
    session.end(ticket, 0.5)
    session.leave()
    go_down(sending)
    assert Session(home, "next").spend_until_stopped(0.5) == 3


@pytest.mark.parametrize(
    ("on_error", "env", "sent", "asked"),
    [("ask", HEADLESS, 0, 0), ("ask", {}, 3, 1), ("allow", HEADLESS, 3, 0), ("block", {}, 0, 0)],
)
def test_with_nothing_known_on_error_decides(home, join, sending, on_error, env, sent, asked):
    join(1, on_error=on_error, limits={"session_usd": 5})
    go_down(sending)
    session, verdicts = Session(home, env=env), []
    for _ in range(3):
        verdicts.append((request := session.ask()).verdict)
        if (request.choose(1) if request.verdict == "ask" else request).verdict == "admit":
            request.end(0.5)
    assert (session.total_usd / 0.5, verdicts.count("ask")) == (sent, asked)
    assert sent or "cannot be reached (the connection failed)" in session.prompt()["refuse"]


@pytest.mark.parametrize("terms", [{"frozen": True}, {"only_roles": ["ben"]}], ids=str)
def test_an_outage_does_not_let_a_new_session_past_a_refusal(home, database, join, sending, terms):
    join(0, name=database.budget(50, **terms), on_error="allow")
    Session(home).leave()
    go_down(sending)
    assert "its last word was that" in Session(home, "next").request(0.1)


def test_the_budget_holds_and_is_charged_while_the_guard_works_on_a_copy_of_the_ledger(
    home, database
):
    name = database.budget(1)
    home.configure(team={"url": database.url("ana"), "budget": name})
    assert home.db
    env = {"MCP_COST_PYTHON": sys.executable, "TMPDIR": str(home.root), **HEADLESS}
    with Transaction(home.db):  # It stays locked.
        session = Session(home, now_ms=clock.now_ms(), env=env)
        session.guard.can.patience_s = 60
        assert session.spend_until_stopped(0.4) == 2
        assert session.guard.storage.trouble
    eventually(lambda: database.spent_usd(name) == 0.8)


def test_charges_that_wait_out_an_outage_survive_a_deleted_store(home, database, join, sending):
    name = join(50)
    session = Session(home)
    go_down(sending)
    session.spend_until_stopped(0.5, most=2)
    session.now_ms += 40 * MINUTE_MS
    session.request(0.5)
    wipe(home)
    come_back(sending)
    session.leave()
    assert database.spent_usd(name) == 1.5


def test_failing_closed_spends_the_slice_in_hand_then_blocks_until_a_prompt_gets_through(
    home, join, sending
):
    join(50, on_error="block")
    session = Session(home)
    go_down(sending)
    assert session.spend_until_stopped(0.2) == 11
    assert "cannot be reached (the connection failed)" in session.prompt()["refuse"]
    come_back(sending)
    assert "refuse" not in session.prompt()
    assert session.request(0.2) is None


def test_an_outage_that_an_earlier_session_met_does_not_let_a_new_one_through(
    home, join, sending, monkeypatch
):
    join(0)
    go_down(sending)
    Session(home).leave()
    come_back(sending)
    monkeypatch.setattr(background, "start", lambda *_: None)  # Still on its way.
    session = Session(home, "next", lines.NOON_MS + 60 * MINUTE_MS)
    monkeypatch.setattr(background, "start", sending)
    assert "Stopped at the team budget" in session.prompt()["refuse"]


def test_an_outage_does_not_undo_a_refusal(home, join, sending):
    join(1)
    session = Session(home)
    session.spend_until_stopped(0.4)
    go_down(sending)
    assert "team budget" in session.prompt()["refuse"]


def test_nothing_is_spent_while_the_background_process_is_still_starting(
    home, join, sending, monkeypatch
):
    join(50)
    monkeypatch.setattr(background, "start", lambda *_: None)
    monkeypatch.setattr(ways, "RELAY_PATIENCE_S", 0.05)
    session = Session(home)
    assert "still starting" in session.request(0.1)


def test_a_background_process_that_cannot_start_is_a_refusal(home, database):
    home.configure(team={"url": database.url("ana"), "budget": database.budget(50)})
    session = Session(home, env={"MCP_COST_PYTHON": str(BARE_PYTHON)})
    assert "mcp-cost team sync` says why" in session.request(0.1)


def test_a_job_is_charged_after_each_response_and_holds_that_much_less(home, database, join):
    name = join(100)
    session = Session(home, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    before = database.held_usd(name)
    session.spend_until_stopped(0.01, most=3)
    assert database.spent_usd(name) == 0.03
    assert database.held_usd(name) == pytest.approx(before - 0.03)
    session.send("Stop")
    assert (database.spent_usd(name), database.held_usd(name)) == (0.03, 0)


def test_leaving_in_an_outage_says_what_is_unsent(home, join, sending):
    join(100)
    session = Session(home)
    session.request(0.3)
    go_down(sending)
    session.leave()
    assert "$0.30 has not reached the team budget" in session.for_user[-1]


def test_a_malformed_answer_blocks_even_when_failing_open(home, join, sending):
    join(50)
    sending.wrap = lambda _: Answering(ServerAnswer(REFUSED, MALFORMED, "the answer is malformed"))
    assert "malformed" in Session(home).request(0.1)


def test_a_wrong_password_or_a_missing_url_blocks_and_names_the_cause(home, database, sending):
    home.configure(team={"budget": database.budget(5)})
    assert "MCP_COST_TEAM_URL" in Session(home).request(0.1)
    wrong = {"MCP_COST_TEAM_URL": database.url("ana", password="stale")}
    assert "refused the login" in Session(home, "b", env=wrong).request(0.1)
    right = {"MCP_COST_TEAM_URL": f"{database.url('ana')}\r\n"}
    assert Session(home, "c", env=right).request(0.1) is None


def test_a_server_with_no_free_connection_is_an_outage_and_no_refusal(database):
    database.admit("crowded")
    database.sql("ALTER ROLE crowded CONNECTION LIMIT 0")
    answer = Postgres(database.url("crowded"), database.budget(50)).balance()
    assert answer == ServerAnswer(UNREACHABLE, why="the database cannot serve now, SQLSTATE 53300")
