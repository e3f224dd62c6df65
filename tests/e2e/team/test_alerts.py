"""Alerts, to a webhook on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from mcp_cost.errors import UserError
from mcp_cost.features.team import alerts
from mcp_cost.features.team.backend import Expense
from mcp_cost.money import USD
from tests.support.home import Home
from tests.support.team import Session, files_holding


@pytest.fixture
def name(database, owner, receiver):
    name = database.budget(10)
    owner("alert", name, "--webhook", f"{receiver.url}/T0/secret-path", "--sender", "ben")
    return name


@pytest.fixture
def announce(member, name):
    return lambda _=None: alerts.post_due(member(name, "ben"))


def test_only_the_owner_and_the_roles_that_it_names_can_read_the_webhook(
    database, member, owner, receiver, name
):
    ana = member(name)
    ana.record("a", Expense(8 * USD))
    assert ana.call("claim_alert") is None
    ana.call("end_alert", database.sql("SELECT max(id) FROM mcp_cost.alerts")[0][0], None)
    with psycopg.connect(database.url("ana")) as own:
        views = own.execute("SELECT viewname FROM pg_views WHERE schemaname = 'mcp_cost_reports'")
        seen = [own.execute(f"TABLE mcp_cost_reports.{v}").fetchall() for (v,) in views.fetchall()]
    assert "secret-path" not in str([seen, ana.call("whole_balance", 3)])
    assert "2 alerts unsent: no sender has been online since" in owner("status", name)
    assert "secret-path" in member(name, "ben").call("claim_alert")["webhook"]
    assert "only the owner" in owner("alert", name, "--sender", "off")
    assert member(name, "ben").call("claim_alert") is None
    alerts.post_due(member(name, "owner"))
    assert "80%" in receiver.texts()[0]


def test_each_share_and_the_stop_are_posted_once_for_the_whole_team(
    tmp_path, database, owner, receiver, join, name
):
    for n, role in enumerate(("ana", "ben", "ana", "ben")):
        join(0, home := Home(tmp_path / str(n)), name, role=role)
        session = Session(home)
        session.spend_until_stopped(0.5, most=12)
        session.prompt()
        session.leave()
    assert [text.partition(":")[2].partition(":")[0] for text in receiver.texts()] == [
        *(f" Team budget {name} has reached {n}% of its monthly limit" for n in (50, 80, 100)),
        f" Team budget {name} stopped ben at its monthly limit",
    ]
    assert "$10.00 of $10.00 spent" in receiver.texts()[-1]
    assert files_holding("secret-path", tmp_path) == []
    assert "secret-path" not in owner("status", name) + json.dumps(owner("status", "--json"))


def test_machines_that_race_post_an_alert_once_and_again_next_period(
    member, receiver, name, announce, set_clock
):
    for moment, posted in (("2026-08-03 12:00Z", 2), ("2026-08-04 12:00Z", 2), ("2026-09-01", 4)):
        set_clock(moment)
        member(name).record(moment, Expense(1 if "08-04" in moment else 8 * USD))
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(announce, range(6)))
        assert len(receiver.posts) == posted


@pytest.mark.parametrize("status", [500, 307])
def test_an_alert_that_was_not_taken_is_shown_and_tried_again(
    member, owner, receiver, name, announce, set_clock, status
):
    set_clock("2026-08-03 12:00Z")
    receiver.statuses = [status]
    member(name).record("a", Expense(5 * USD))
    announce()
    announce()
    assert receiver.posts == []
    assert f"1 alert unsent: the webhook answered {status}" in owner("status", name)
    set_clock("2026-08-03 12:01Z")
    announce()
    assert [path for path, _, _ in receiver.posts] == ["/T0/secret-path"]
    assert "unsent" not in owner("status", name)


def test_a_name_cannot_become_a_mention_or_a_link(member, owner, receiver, name, announce):
    repository = "example.com/<!channel>&<a|b>"
    owner("set", name, "--repository", repository, "--day-usd", "1")
    owner("alert", name, "--at", "90%")
    member(name).record("a", Expense(USD, repository=repository))
    announce()
    ((_, headers, body),) = receiver.posts
    assert headers["Content-Type"] == "application/json"
    assert (
        "daily limit for example.com/&lt;!channel&gt;&amp;&lt;a|b&gt;" in json.loads(body)["text"]
    )
    assert json.loads(body)["mrkdwn"] is False


def test_the_owner_can_try_the_webhook_and_turn_it_off(member, owner, receiver, name, announce):
    assert "was posted" in owner("alert", name, "--test")
    receiver.statuses = [404]
    with pytest.raises(UserError, match="answered 404"):
        owner("alert", name, "--test")
    owner("alert", name, "--webhook", "off")
    member(name).record("a", Expense(10 * USD))
    announce()
    assert receiver.texts() == [f"mcp-cost: Alerts for team budget {name} arrive here."]
