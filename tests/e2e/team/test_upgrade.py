"""Databases and unsent charges that each release left, made by that release's own code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.errors import UserError
from mcp_cost.features.team import admin
from mcp_cost.features.team.backend import UNREACHABLE, Expense
from tests.support import lines
from tests.support.home import REPO
from tests.support.team import Session

# Each release, and where its migrations were and are.
RELEASES = {
    "b87ed5d": {"team/schema.sql": "0001/schema.sql"},
    "47b530c": {f"features/team/migrations/{n}": n for n in ("0001", "0002")},
}
OLD_MEMBER = """
import json, sys
from importlib import import_module
from click.testing import CliRunner
from mcp_cost.cli.app import cli
from tests.support.home import Home
from tests.support.team import Couriers, Session

import_module(f"{sys.argv[2]}.courier").start, home = Couriers(), Home(sys.argv[1])

def team(url, *words):
    done = CliRunner().invoke(cli, ["team", *words, "--url", url])
    return done.stdout if done.exit_code == 0 else None

for line in sys.stdin:
    print(json.dumps(eval(line), default=str), flush=True)
"""


def contents(path):
    return [file.read_bytes() for file in sorted(path.glob("*.sql")) or [path]]


@pytest.fixture(params=RELEASES)
def old(request, home, tmp_path):
    """Evaluate an expression in a release."""
    archive = subprocess.run(["git", "-C", REPO, "archive", request.param], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks commit {request.param}")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for was, now in RELEASES[request.param].items():
        assert contents(Path(folder, "mcp_cost", was)) == contents(admin.MIGRATIONS / now)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    package = "mcp_cost.team" if (folder / "mcp_cost/team").exists() else "mcp_cost.features.team"
    command = [sys.executable, "-c", OLD_MEMBER, home.root, package]
    with subprocess.Popen(command, cwd=folder, env=home.env, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        evaluate.database = f"of_{request.param}"
        yield evaluate


def test_an_upgrade_keeps_the_totals_and_a_member_who_updates_late_loses_no_charge(
    home, database, command, member, old, sending
):
    database.sql(f"CREATE DATABASE {old.database}")
    boss, ana = (database.url(role, old.database) for role in ("owner", "ana"))
    home.configure(team={"url": ana, "budget": "core"}, limits={"rate_usd_per_min": None})

    def team(*words):
        return command("team", *words, "--url", boss, MCP_COST_HOME=home.root / "owner")

    def spent(report):
        return {row["key"]: row["usd"] for row in report["rows"]}

    assert old(f"team({boss!r}, 'init', '--member', 'ana', '--member', 'ben')")
    assert old(f"team({boss!r}, 'set', 'core', '--month-usd', '100', '--member-percent', '40')")
    old("(ended := Session(home, 'ended')).request(0.5), ended.leave()")
    old("(late := Session(home, 'late')).request(0.25)")
    old("(killed := Session(home, 'killed')).request(0.125)")
    before = [
        json.loads(old(f"team({ana!r}, 'report', 'core', '--by', {by!r}, '--json')"))
        for by in ("member", "model", "project", "day")
    ]
    assert spent(before[0]) == {"ana": 0.5}
    early = member("core", "ben", database=old.database)
    for outcome in (early.balance(), early.record("a", Expense(1))):
        assert (outcome.status, "team init" in outcome.why) == (UNREACHABLE, True)
    with pytest.raises(UserError, match="needs `mcp-cost team init`"):
        team("status")

    team("init")
    team("init")
    for report in before:
        assert spent(team("report", "core", "--by", report["by"], "--json")) == spent(report)
    assert old(f"team({boss!r}, 'init')") is None  # It would put back functions that heed no cap.
    more = old("late.spend_until_stopped(0.25, most=40)")
    assert "too old for it. Update mcp-cost" in old("late.prompt()")["refuse"]
    assert "blocked until it updates" in team("members")
    old("late.leave()")

    updated = Session(home, "updated", lines.NOON_MS + 2 * DAY_MS)
    updated.request(0.0625)
    updated.leave()
    assert updated.outbox() == []
    (budget,) = team("status", "--json")["budgets"]
    assert budget["member_percent"] == 40
    figures = budget["limits"]["team_month_usd"]
    assert (figures["used"], figures["held"]) == (0.9375 + 0.25 * more, 0)
    assert team("report", "core", "--json")["totals"]["usd"] == figures["used"]
    assert "blocked" not in team("members")

    database.sql("INSERT INTO mcp_cost.migrations VALUES (99)", database=old.database)
    with pytest.raises(UserError, match="newer mcp-cost"):
        team("init")
