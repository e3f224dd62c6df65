"""A team budget whose server is down, slow to start, or answers wrongly."""

import pytest

from mcp_cost.apps.claude_code import ways
from mcp_cost.clock import MINUTE_MS
from mcp_cost.controls import status
from mcp_cost.features.team import courier
from mcp_cost.features.team.backend import MALFORMED, REFUSED, UNREACHABLE, Outcome
from tests.support import lines
from tests.support.home import BARE_PYTHON
from tests.support.team import Session, wipe

NO_RATE = {"rate_usd_per_min": None}


class Answering:
    """A server that gives one answer to everything."""

    def __init__(self, outcome):
        self.outcome = outcome

    def __getattr__(self, _):
        return lambda *_: self.outcome


def go_down(couriers):
    couriers.wrap = lambda _: Answering(Outcome(UNREACHABLE, why="the connection failed"))


def come_back(couriers):
    couriers.wrap = lambda backend: backend


def test_an_outage_is_told_once_backs_off_keeps_local_limits_and_is_paid_for_later(
    home, database, join, couriers
):
    name = join(50, limits={"session_usd": 3})
    go_down(couriers)
    session = Session(home)
    assert session.spend_until_stopped(0.1) == 30
    assert "session limit" in session.reply["refuse"]
    assert sum("cannot be reached" in text for text in session.for_user) == 1
    assert couriers.started == 1
    assert "$3.00 is kept to be charged" in status.render(session.view())
    session.leave()
    later = Session(home, "another", session.now_ms)
    assert database.spent_usd(name) == 0
    come_back(couriers)
    later.leave()
    assert (database.spent_usd(name), database.held_usd(name)) == (3, 0)


def test_charges_that_wait_out_an_outage_survive_a_deleted_store(home, database, join, couriers):
    name = join(50)
    session = Session(home)
    go_down(couriers)
    session.spend_until_stopped(0.5, most=2)
    session.now_ms += 40 * MINUTE_MS
    session.request(0.5)
    wipe(home)
    come_back(couriers)
    session.leave()
    assert database.spent_usd(name) == 1.5


def test_failing_closed_spends_the_slice_in_hand_then_blocks_until_a_prompt_gets_through(
    home, join, couriers
):
    join(50, on_error="block")
    session = Session(home)
    go_down(couriers)
    assert session.spend_until_stopped(0.2) == 11
    assert "cannot be reached (the connection failed)" in session.prompt()["refuse"]
    come_back(couriers)
    assert "refuse" not in session.prompt()
    assert session.request(0.2) is None


def test_an_outage_that_an_earlier_session_met_does_not_let_a_new_one_through(
    home, join, couriers, monkeypatch
):
    join(0)
    go_down(couriers)
    Session(home).leave()
    come_back(couriers)
    monkeypatch.setattr(courier, "start", lambda *_: None)  # Still on its way.
    session = Session(home, "next", lines.NOON_MS + 60 * MINUTE_MS)
    monkeypatch.setattr(courier, "start", couriers)
    assert "Stopped at the team budget" in session.prompt()["refuse"]


def test_an_outage_does_not_undo_a_refusal(home, join, couriers):
    join(1)
    session = Session(home)
    session.spend_until_stopped(0.4)
    go_down(couriers)
    assert "team budget" in session.prompt()["refuse"]


def test_nothing_is_spent_while_the_courier_is_still_starting(home, join, couriers, monkeypatch):
    join(50)
    monkeypatch.setattr(courier, "start", lambda *_: None)
    monkeypatch.setattr(ways, "RELAY_PATIENCE_S", 0.05)
    session = Session(home)
    assert "still starting" in session.request(0.1)


def test_a_courier_that_cannot_start_is_a_refusal(home, database):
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


def test_leaving_in_an_outage_says_what_is_unsent(home, join, couriers):
    join(100)
    session = Session(home)
    session.request(0.3)
    go_down(couriers)
    session.leave()
    assert "$0.30 has not reached the team budget" in session.for_user[-1]


def test_a_malformed_answer_blocks_even_when_failing_open(home, join, couriers):
    join(50)
    couriers.wrap = lambda _: Answering(Outcome(REFUSED, MALFORMED, "the answer is malformed"))
    assert "malformed" in Session(home).request(0.1)


def test_a_wrong_password_or_a_missing_url_blocks_and_names_the_cause(home, database, couriers):
    home.configure(team={"budget": database.budget(5)})
    assert "MCP_COST_TEAM_URL" in Session(home).request(0.1)
    wrong = {"MCP_COST_TEAM_URL": database.url("ana", password="stale")}
    assert "refused the login" in Session(home, "b", env=wrong).request(0.1)
    right = {"MCP_COST_TEAM_URL": f"{database.url('ana')}\r\n"}
    assert Session(home, "c", env=right).request(0.1) is None
