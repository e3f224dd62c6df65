"""A database made by the first release, with that release's own commands and client."""

import json
import subprocess
import sys

import pytest

from mcp_cost.errors import UserError
from mcp_cost.features.team import schema
from mcp_cost.features.team.backend import GRANTED, Spend
from mcp_cost.money import USD
from tests.support.postgres import Bouncer

OLD_CLIENT = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
from click.testing import CliRunner
from mcp_cost.cli.app import cli
from mcp_cost.team.backend import Spend
from mcp_cost.team.postgres import Postgres

def team(url, *words):
    done = CliRunner().invoke(cli, ["team", *words, "--url", url])
    return done.stdout if done.exit_code == 0 else None

def race(url, budget):
    start = threading.Barrier(12)
    def reserve(n):
        client = Postgres(url, budget)
        client.balance()
        start.wait()
        return client.reserve(f"race{n}", 10**8, 60_000).status
    return list(ThreadPoolExecutor(12).map(reserve, range(12)))

for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
"""


@pytest.fixture
def old(first_release, home):
    """Evaluate an expression in the first release."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", OLD_CLIENT]
    with subprocess.Popen(command, cwd=first_release, env=home.env, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield evaluate


def test_the_first_migration_is_the_released_schema(first_release):
    released = (first_release / "mcp_cost/team/schema.sql").read_bytes()
    assert (schema.MIGRATIONS / "0001/schema.sql").read_bytes() == released


def test_an_upgrade_keeps_everything_and_both_clients_work_before_and_after(
    database, command, member, old
):
    database.sql("CREATE DATABASE aged")
    boss, ana = (database.url(role, "aged") for role in ("owner", "ana"))
    client, new = f"Postgres({ana!r}, 'core')", member("core", "ben", database="aged")

    def team(*words):
        return command("team", *words, "--url", boss)

    assert old(f"team({boss!r}, 'init', '--member', 'ana', '--member', 'ben')")
    assert old(f"team({boss!r}, 'set', 'core', '--month-usd', '100', '--member-percent', '40')")
    assert old(f"{client}.record('a', Spend(0, '', 'api', {{'opus': {3 * USD}}})).amount")
    assert old(f"{client}.reserve('open', {2 * USD}, 600_000).hold") == "open"
    hold = new.reserve("b", USD, 60_000, repository="example.com/a/b").hold
    assert new.record("c", Spend(USD // 2), hold).status == GRANTED
    assert new.commit("d", hold, Spend(USD // 2, repository="example.com/a/b")).status == GRANTED
    with pytest.raises(UserError, match="must first run `mcp-cost team init`"):
        team("increase", "core", "--month-usd", "5")

    readings = [f"team({ana!r}, '{word}', 'core', '--json')" for word in ("status", "report")]
    before = list(map(old, readings))
    team("init")
    team("init")
    assert list(map(old, readings)) == before
    assert database.sql("SELECT * FROM mcp_cost.migrations", database="aged") == [(1,), (2,)]
    assert team("report", "core", "--json")["totals"] == {"usd": 4}
    assert old(f"{client}.record('a', Spend(0, '', 'api', {{'opus': {3 * USD}}})).amount")
    assert old(f"{client}.commit('e', 'open', Spend({USD})).amount") == USD
    assert new.record("f", Spend(USD, repository="example.com/a/b")).status == GRANTED
    by_repository = team("report", "core", "--by", "repository", "--json")["rows"]
    assert by_repository == [{"key": "", "usd": 5}, {"key": "example.com/a/b", "usd": 1}]

    team("set", "core", "--member", "ana", "--month-usd", "5")
    assert old(f"team({boss!r}, 'init')") is None  # It would put back functions that heed no cap.
    assert old(f"{client}.reserve('g', {2 * USD}, 1000).code") == "BUDGET_EXCEEDED"
    assert old(f"{client}.release('h', {client}.reserve('h', {USD}, 1000).hold).status") == GRANTED
    team("set", "core", "--only", "ben")
    assert old(f"{client}.reserve('i', 1, 1000).code") == "NOT_ALLOWED"

    database.sql("INSERT INTO mcp_cost.migrations VALUES (99)", database="aged")
    with pytest.raises(UserError, match="newer mcp-cost"):
        team("init")


def test_the_first_releases_client_is_granted_no_more_than_fits_behind_a_pooler(database, old):
    database.admit("veteran")
    database.sql("ALTER ROLE veteran SET default_transaction_isolation = 'repeatable read'")
    name = database.budget(2)
    with Bouncer(database, "server_reset_query_always = 1") as bouncer:
        statuses = old(f"race({bouncer.url('veteran')!r}, {name!r})")
    assert 1 <= statuses.count(GRANTED) == 12 - statuses.count("refused") <= 2
