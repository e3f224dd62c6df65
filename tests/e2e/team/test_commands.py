"""`mcp-cost team`, and the team in `doctor`, `pace` and `balance`, as processes."""

import re
import sys

import pytest

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.features.team.backend import Expense
from mcp_cost.features.team.postgres import Postgres
from tests.support.home import BARE_PYTHON
from tests.support.postgres import PASSWORD
from tests.support.team import Session

DRIVER = {"MCP_COST_PYTHON": sys.executable}


def team_findings(done):
    return [line for line in done.stdout.splitlines() if " team: " in line]


def test_an_owner_sets_a_team_up_and_a_member_reads_it_but_cannot_change_it(
    home, database, command
):
    database.sql("CREATE DATABASE fresh")
    database.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO ana", database="fresh")
    owner = {"MCP_COST_TEAM_URL": database.url(database="fresh")}
    with pytest.raises(UserError, match="needs `mcp-cost team init`"):
        command("team", "status", **owner)
    assert home.cli("team", "init", "--member", "ana", env=owner).returncode == 0
    limits = ("--month-usd", "$1,200", "--day-usd", "50", "--member-percent", "25%")
    assert "monthly limit: $0.00 of $1,200.00" in command("team", "set", "core", *limits)
    command("team", "init", "--member", "ben")

    for role, project, models in (
        ("ana", "api", {"opus": 3e8, "": 1e8}),
        ("ben", "\x1b[2J", {"opus": 2e8}),
    ):
        client = Postgres(database.url(role, "fresh"), "core")
        client.record("k", Expense(0, "", project, {name: int(n) for name, n in models.items()}))
        client.close()
    home.configure(team={"url": database.url("ana", "fresh"), "budget": "core"})
    refused = home.cli("team", "set", "core", "--month-usd", "9999")
    assert (refused.returncode, "--url" in refused.stderr) == (2, True)
    as_owner = ("--url", owner["MCP_COST_TEAM_URL"])
    command("team", "set", "core", "--day-usd", "off", *as_owner)
    command("team", "freeze", *as_owner)

    (budget,) = command("team", "status", "--json")["budgets"]
    assert budget["frozen"]
    assert {key: (row["limit"], row["used"]) for key, row in budget["limits"].items()} == {
        "team_month_usd": (1200, 6),
        "team_member_month_usd": (300, 4),
    }
    command("team", "unfreeze", *as_owner)
    assert command("team", "status").startswith("core (UTC)\n")

    def report(*options):
        return {
            row["key"]: row["usd"] for row in command("team", "report", *options, "--json")["rows"]
        }

    assert report() == {"ana": 4, "ben": 2}
    assert report("--by", "model") == {"opus": 5, "(unitemised)": 1}
    assert report("--by", "day", "--until", "2020-01-01") == {}
    table = command("team", "report", "--by", "project")
    assert re.search(r"(?s)api .*\$4\.00.*\[2J .*\$2\.00.*Total .*\$6\.00", table)
    assert "\x1b" not in table


@pytest.mark.parametrize("password", [f"{PASSWORD}x", f"%zz{PASSWORD}", f"a b{PASSWORD}"])
def test_a_password_is_in_no_error_message(home, database, password):
    home.configure(team={"url": database.url("ana", password=password), "budget": "core"})
    done = home.cli("team", "status")
    assert "cannot be used" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


def test_a_url_of_the_wrong_kind_is_named_without_being_quoted(home):
    home.configure(team={"url": f"host=db password={PASSWORD}", "budget": "core"})
    done = home.cli("team", "status")
    assert "team.url: this is not a PostgreSQL URL" in done.stderr
    assert PASSWORD not in done.stderr


def test_sync_fails_while_a_charge_is_unsent_and_then_sends_it(home, database, sending):
    name = database.budget(100)
    home.configure(team={"url": database.url("ana"), "budget": name})
    session = Session(home, now_ms=clock.now_ms())
    session.request(0.5)
    database.crash()
    try:
        session.leave()
        failed = home.cli("team", "sync")
    finally:
        database.start()
    assert (failed.returncode, "$0.50 is unsent" in failed.stdout) == (1, True)
    assert home.json("team", "sync") == {
        "budgets": [{"budget": name, "unsent": 0, "problem": None}]
    }
    assert database.spent_usd(name) == 0.5


def test_doctor_asks_the_server_and_pace_and_balance_show_the_answer(home, database):
    name = database.budget(10)
    client = Postgres(database.url("ben"), name)
    client.record("k", Expense(95 * 10**7))
    client.close()
    home.configure(team={"url": database.url("ana"), "budget": name})
    done = home.cli("doctor", env=DRIVER)
    assert team_findings(done) == [
        f"ok       team: team budget {name}, read just now; "
        "in an outage only what was last left is spent"
    ]
    assert PASSWORD not in done.stdout

    async def balance(client):
        return (await client.call_tool("balance", {})).structured_content

    assert home.mcp(balance)["team"][0]["limits"]["team_month_usd"]["remaining"] == 0.5
    assert home.json("pace")["windows"]["team_month_usd"]["remaining_percentage"] == 5


def test_doctor_fails_when_the_driver_cannot_run(home, database):
    home.configure(team={"url": database.url("ana"), "budget": database.budget(10)})
    (finding,) = team_findings(home.cli("doctor", env={"MCP_COST_PYTHON": str(BARE_PYTHON)}))
    assert finding.startswith("FAILURE")
