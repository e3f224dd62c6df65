"""A team budget in the real apps whose hooks keep nothing in memory between events."""

import sys

import pytest

from tests.support import apps_rig
from tests.support.apps_rig import shell

# The price of a token of each one's answers, a budget, and how much of it must be usable. Codex
# cannot shorten an answer, and its longest costs $5.12.
APPS = {"codex": (40e-6, 7, 1.6), "gemini": (12e-6, 1, 0.8), "opencode": (10e-6, 1, 0.8)}


@pytest.mark.parametrize("app", APPS)
@pytest.mark.thorough
def test_a_run_stops_before_the_teams_budget_and_is_charged_what_was_served(home, database, app):
    usd_per_token, usd, least = APPS[app]
    name = database.budget(usd)
    home.configure(team={"url": database.url("ana"), "budget": name})
    costs = [0.02, 0.3, 0.05] if usd == 1 else [0.2, 1.5]
    script = [
        shell(f"echo {n}", input=1, output=round(cost / usd_per_token))
        for n, cost in enumerate([*costs, *[0.1] * 9])
    ]
    start = (
        f'export MCP_COST_PYTHON={sys.executable}; mcp-cost install --app {app} >&2 && exec "$@"'
    )
    run = apps_rig.run(app, script, home.root, wrapper=["sh", "-c", start, "sh"])
    answers = [r["usage"]["output"] for r in run.requests if r["usage"] and r["script"] != "side"]
    served = sum(answers) * usd_per_token
    assert least <= served <= usd
    assert f"Stopped at the team budget {name}" in run.stdout + run.stderr
    assert database.spent_usd(name) == pytest.approx(served, abs=0.01)
    assert database.held_usd(name) == 0
    query = "SELECT DISTINCT app, payer FROM mcp_cost_reports.spend WHERE budget = %s"
    assert database.sql(query, (name,)) == [(app, "api")]
