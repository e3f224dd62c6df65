"""What only the database does: rights, periods, shares and freezes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from mcp_cost import clock
from mcp_cost.features.team import budgets, tab
from mcp_cost.features.team.backend import EXCEEDED, GONE, GRANTED, REFUSED, Expense

TTL_MS = 60_000


def spent(client):
    return {row.scope: row.spent for row in client.balance().balances}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE mcp_cost.budgets SET month_limit = 1e12",
        "INSERT INTO mcp_cost.budgets VALUES ('mine')",
        "DELETE FROM mcp_cost.charges",
        "UPDATE mcp_cost.days SET amount = 0",
        "TRUNCATE mcp_cost.holds",
        "DROP SCHEMA mcp_cost CASCADE",
        "CREATE OR REPLACE FUNCTION mcp_cost.clock() RETURNS timestamptz RETURN now()",
    ],
)
def test_a_member_cannot_raise_a_budget_or_erase_spend(database, statement):
    with (
        closing(psycopg.connect(database.url("ana"))) as connection,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute(statement)


def test_a_member_cannot_charge_or_hold_less_than_nothing(database, member):
    ana = member(database.budget(1))
    ana.record("a", Expense(50))
    assert ana.reserve("b", Expense(-5), TTL_MS).status == REFUSED
    for models in ({"m": -50}, {"m": 60, "n": -50}, {"m": None}, {"m": "x"}, {"m": 10**18}):
        assert ana.record("c", Expense(0, lines=models)).status == REFUSED
    (line,) = tab.lines(tab.entry("m", "codex", "openai", "api", 1))
    for wrong in ({"cost": -1}, {"payer": None}, {"input": "x"}, {"output": -1}):
        assert ana.record("c", Expense(0, lines=[{**line, **wrong}])).status == REFUSED
    assert spent(ana) == {"month": 50}


def test_a_member_cannot_end_anothers_hold_or_use_up_their_keys(database, member):
    name = database.budget(1)
    ana, ben = member(name), member(name, "ben")
    hold = ana.reserve("a", Expense(10**8), TTL_MS).hold
    ben.release("b", hold)
    assert ben.commit("c", hold, Expense(0)).code == GONE
    assert database.held_usd(name) == 1
    ben.record("same", Expense(1))
    ana.record("same", Expense(1))
    assert spent(ana) == {"month": 2}


def test_a_role_that_was_not_admitted_is_refused(database, member):
    database.sql("CREATE ROLE stranger LOGIN PASSWORD 'x'")
    outcome = member(database.budget(1), "stranger", password="x").reserve("a", Expense(1), TTL_MS)
    assert outcome[:2] == (REFUSED, "FORBIDDEN")


def test_days_weeks_and_months_roll_over_in_the_budgets_zone(database, member, set_clock):
    limits = {"day_limit": 10, "week_limit": 20, "month_limit": 30}
    ana = member(database.budget(0, **limits, timezone="Europe/Berlin"))
    set_clock("2026-10-24 23:59+02")  # A Saturday. The clocks go back the next night.
    ana.record("a", Expense(10))
    assert ana.reserve("b", Expense(1), 1000).code == EXCEEDED
    set_clock("2026-10-25 00:00+02")
    assert spent(ana) == {"day": 0, "week": 10, "month": 10}
    resets = {row.scope: clock.iso(row.resets_ms) for row in ana.balance().balances}
    assert resets["day"] == resets["week"] == "2026-10-25T23:00:00Z"
    assert ana.reserve("b", Expense(1), 1000).status == GRANTED
    set_clock("2026-10-26 00:00+01")
    assert spent(ana) == {"day": 0, "week": 0, "month": 10}
    ana.record("c", Expense(3))
    set_clock("2026-11-01 00:00+01")
    assert spent(ana) == {"day": 0, "week": 3, "month": 0}


def test_an_expired_hold_comes_back_and_is_still_charged(database, member, set_clock):
    ana = member(database.budget(0, month_limit=10))
    set_clock("2026-08-03 12:00Z")
    hold = ana.reserve("a", Expense(10), TTL_MS).hold
    set_clock("2026-08-03 12:01Z")
    assert ana.reserve("b", Expense(10), TTL_MS).status == GRANTED
    assert ana.commit("c", hold, Expense(25)).amount == 25
    assert ana.balance().balances[0].remaining == -25


def test_a_members_share_stops_that_member_alone(database, member):
    name = database.budget(0, month_limit=100, member_percent=30)
    ana, ben = member(name), member(name, "ben")
    ana.record("a", Expense(20))
    assert ana.reserve("b", Expense(11), TTL_MS).code == EXCEEDED
    assert ben.reserve("b", Expense(30), TTL_MS).status == GRANTED
    assert spent(ben) == {"month": 20, "member_month": 0}


def test_a_frozen_budget_grants_nothing_and_still_takes_charges(database, member):
    ana = member(database.budget(1, frozen=True))
    assert ana.reserve("a", Expense(1), TTL_MS)[:2] == (REFUSED, "BUDGET_FROZEN")
    assert ana.record("b", Expense(5)).status == GRANTED


def reserve_in_a_queue(database, clients):
    """Each asks for a dollar once the one before it is waiting for the budget's lock."""
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    asked = []
    for client in clients:
        client.balance()  # Connected now, so that the queue forms well within the lock's timeout.
    with (
        ThreadPoolExecutor(len(clients)) as pool,
        psycopg.connect(database.url(), autocommit=True) as watcher,
        psycopg.connect(database.url()) as owner,
    ):
        owner.execute("SELECT FROM mcp_cost.budgets WHERE name = %s FOR UPDATE", [client.budget])
        for client in clients:
            asked.append(pool.submit(client.reserve, f"k{len(asked)}", Expense(10**8), TTL_MS))
            while watcher.execute(waiting).fetchone()[0] < len(asked) and not asked[-1].done():
                pass
    return [each.result().status for each in asked]


def test_a_database_that_defaults_to_repeatable_read_grants_no_more(database, member):
    database.admit("cy")
    database.sql("ALTER ROLE cy SET default_transaction_isolation = 'repeatable read'")
    name = database.budget(1)
    assert reserve_in_a_queue(database, [member(name, "cy") for _ in "ab"]) == [GRANTED, REFUSED]


def test_members_are_served_in_the_order_that_they_came(database, member):
    """One that kept losing its place would time out, and take a busy database for an outage."""
    name = database.budget(12)
    answers = reserve_in_a_queue(database, [member(name) for _ in range(24)])
    assert answers == [GRANTED] * 12 + [REFUSED] * 12


def test_a_missing_budget_schema_or_database_is_a_refusal_that_says_what_to_do(database, member):
    database.sql("CREATE DATABASE empty")
    whys = [
        member("none", database=name).reserve("a", Expense(1), TTL_MS)
        for name in ("postgres", "empty", "absent")
    ]
    assert {outcome.status for outcome in whys} == {REFUSED}
    for outcome, advice in zip(whys, ("team set", "team init", "check the URL")):
        assert advice in outcome.why


def test_a_budgets_id_outlasts_a_new_password_and_differs_by_server_role_and_budget():
    def id_of(url, budget="core"):
        return budgets.to_postgres(f"postgresql://{url}", budget).id

    same = {id_of("a:one@h/d"), id_of("a:t:w/o@h/d"), id_of("a@h/d?password=three"), id_of("a@h/d")}
    assert len(same) == 1
    assert len({*same, id_of("b@h/d"), id_of("a@i/d"), id_of("a@h/e"), id_of("a@h/d", "x")}) == 5
