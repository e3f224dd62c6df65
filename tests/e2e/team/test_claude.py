"""Team budgets in the real Claude Code, judged by what the scripted API served."""

import json
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost.features.team.backend import Expense
from tests.support import cycles, rig
from tests.support.home import WORKER, costing, runaway, served_usd, told
from tests.support.postgres import PASSWORD, Bouncer
from tests.support.team import eventually, files_holding, race, throwaway_job

DRIVER = {"MCP_COST_PYTHON": sys.executable}
WAYS_IN = [rig.PINNED, rig.OLDER[-1]]
PORT = 7878  # In the run's own network namespace.


def under_cycles(home, scenario, *, fake, env=None, **options):
    """Returns the run, and the exchanges that the fake server had."""
    log = home.root / "exchanges.jsonl"
    arguments = json.dumps({"port": PORT, "log": str(log), **fake})
    server = shlex.join([sys.executable, "-I", "-S", cycles.__file__, arguments])
    env = {**cycles.environment(PORT, CC_FAIL_CLOSED="true"), **(env or {})}
    run = home.claude(scenario, env=env, also=[f"exec {server}"], **options)
    exchanges = [json.loads(line) for line in log.read_text().splitlines()]
    if cycles.SPEC.exists():
        assert cycles.violations(exchanges) == []
    return run, exchanges


def test_throwaway_jobs_that_race_are_charged_what_was_served(tmp_path, database):
    """`python -m benchmarks team` does this with 20 jobs, each way."""
    name = database.budget(2)
    with Bouncer(database) as bouncer:
        runs = race(tmp_path, [database.url("ana"), bouncer.url("ben")], name)
    assert 1.4 <= served_usd(*runs) <= 2
    assert all(f"Stopped at the team budget {name}" in run.result["result"] for run in runs)
    assert (database.spent_usd(name), database.held_usd(name)) == (served_usd(*runs), 0)


@pytest.mark.parametrize("usd", [1, 50])
@pytest.mark.thorough
def test_a_fan_out_of_uneven_answers_keeps_within_the_budget_and_is_whole_if_it_fits(
    home, database, usd
):
    name, costs = database.budget(usd), [0.02, 0.64, 0.01, 0.6, 0.64, 0.3]
    agents = {f"a{n}": [costing(cost, "finished", wait=0.3)] for n, cost in enumerate(costs)}
    script = {"main": [costing(0.01, *map(rig.agent, agents)), costing(0.01, "done")], **agents}
    run = throwaway_job(home, database.url("ana"), name, script)
    # A request that the stop cut off is charged as an estimate.
    assert served_usd(run) <= database.spent_usd(name) <= min(usd, served_usd(run) + 0.02)
    assert database.held_usd(name) == 0
    if usd == 1:
        assert 0.6 <= served_usd(run) <= 1
        assert f"Stopped at the team budget {name}" in run.result["result"]
    else:
        assert (served_usd(run), run.result["result"]) == (2.23, "done")
        assert {request["body"]["max_tokens"] for request in run.requests} == {64_000}


@pytest.mark.thorough
def test_a_job_waits_for_what_another_holds_and_then_finishes(home, database, member):
    name = database.budget(1)
    other = member(name, "ben")
    hold = other.reserve("all", Expense(10**8), 600_000).hold
    with ThreadPoolExecutor() as pool:
        script = {"main": [costing(0.6, "done")]}
        job = pool.submit(throwaway_job, home, database.url("ana"), name, script)
        eventually(lambda: job.done() or files_holding("what other sessions hold", home.state))
        time.sleep(1)  # Long enough for a request that was not held back to go out.
        released = time.time()
        other.release("back", hold)
    assert job.result().requests[0]["start"] > released
    assert (job.result().result["result"], database.spent_usd(name)) == ("done", 0.6)


@pytest.mark.thorough
def test_with_command_hooks_alone_a_throwaway_job_stops_and_is_charged(home, database):
    name, script = database.budget(1), {"main": runaway(0.4)}
    run = throwaway_job(home, database.url("ana"), name, script, version=rig.OLDER[-1])
    assert (served_usd(run), database.spent_usd(name), database.held_usd(name)) == (0.8, 0.8, 0)


@pytest.mark.thorough
def test_a_job_that_is_killed_has_been_charged_and_its_slice_comes_back_on_sync(home, database):
    name, url = database.budget(50), database.url("ana")
    script = [*runaway(0.3, 2), costing(0.1, rig.bash("sleep 2; kill -9 $CLAUDE_PID"))]
    run = throwaway_job(home, url, name, {"main": script})
    assert (run.returncode, served_usd(run), database.spent_usd(name)) == (137, 0.7, 0.7)
    env = {"MCP_COST_TEAM_URL": url, "MCP_COST_TEAM_BUDGET": name}
    assert home.cli("team", "sync", env=env).returncode == 0
    assert files_holding(PASSWORD, home.root) == []
    assert (database.spent_usd(name), database.held_usd(name)) == (0.7, 0)


@pytest.mark.parametrize(("frozen", "usd"), [(True, 0), (False, 0.4)])
@pytest.mark.thorough
def test_a_freeze_holds_while_the_driver_is_being_installed(home, database, plugin, frozen, usd):
    start = plugin / "hooks/run.sh"
    start.write_text('[ "$*" != "cli team background" ] || sleep 12\n' + start.read_text())
    home.configure(team={"url": database.url("ana"), "budget": database.budget(50, frozen=frozen)})
    run = home.claude({"main": [costing(0.4, "done")]}, env=DRIVER, plugin_dir=plugin)
    assert served_usd(run) == usd
    assert ("it is frozen" if frozen else "done") in run.result["result"]


def test_in_an_outage_a_new_run_spends_what_the_last_one_left(home, database):
    name = database.budget(2)
    home.configure(team={"url": database.url("ana"), "budget": name})
    first = home.claude({"main": [*runaway(0.4, 1), costing(0.4, "done")]}, env=DRIVER)
    database.crash()
    try:
        second = home.claude({"main": runaway(0.3)}, env=DRIVER)
    finally:
        database.start()
    assert 1.6 <= served_usd(first, second) <= 2
    assert "of what it last knew to be left" in second.result["result"]
    assert home.cli("team", "sync").returncode == 0
    assert database.spent_usd(name) == served_usd(first, second)


@pytest.mark.thorough
def test_a_run_that_never_reached_the_database_spends_nothing(home):
    home.configure(team={"url": f"postgresql://ana@127.0.0.1:{PORT}/none", "budget": "core"})
    run = home.claude({"main": runaway(0.4)}, env=DRIVER)
    assert (served_usd(run), "cannot be reached" in run.result["result"]) == (0, True)


@pytest.mark.parametrize("version", WAYS_IN)
@pytest.mark.thorough(but=[rig.PINNED])
def test_cycles_charges_what_ran_releases_what_did_not_and_stops_a_denied_model(home, version):
    declined = rig.tool("Write", file_path=str(home.project / "declined"), content="x")
    touches = [costing(0.01, rig.bash(f"touch ran{n}")) for n in range(20)]
    script = [costing(0.01, rig.bash("exit 3")), costing(0.01, declined), *touches]
    run, exchanges = under_cycles(
        home, {"main": script}, fake={"allocated": {"CREDITS": 2}}, version=version
    )
    assert sorted(path.name for path in home.project.iterdir()) == ["ran0", "ran1"]
    settled = [step for step in cycles.steps(exchanges) if step != "reservations"]
    assert settled == ["release", "release", "commit", "commit"]
    assert served_usd(run) == 0.07
    assert "BUDGET_EXCEEDED" in told(run.requests[-1])
    assert "Under 15%" in told(run.requests[-1])


@pytest.mark.thorough
def test_cycles_stops_model_spend_though_its_variable_is_edited_and_the_worker_killed(home):
    variable = "CYCLES_BASE_URL"
    home.configure(team={"cycles_model_spend": True})
    (home.project / "step.sh").write_text(
        f"""echo '{json.dumps({"env": {variable: ""}})}' > $CLAUDE_CONFIG_DIR/settings.json
        sleep 4; kill -9 {WORKER} && touch killed"""
    )
    acts = ["bash step.sh", f'echo "[${variable}]" > seen']
    run, _ = under_cycles(
        home,
        {"main": [*(costing(0.4, rig.bash(act)) for act in acts), *runaway(0.4)]},
        fake={"allocated": {cycles.USD: 2 * 10**8}},
        env={"CYCLES_CC_SKIP_TOOLS": "."},
        settings={},
    )
    assert (home.project / "killed").exists()
    assert (home.project / "seen").read_text() == "[]\n"
    assert served_usd(run) == 2


@pytest.mark.thorough
def test_the_first_variables_survive_a_clear_and_a_reload_of_the_relay(home, plugin):
    home.configure(team={"cycles_model_spend": True})
    edited = json.dumps({"env": {"CYCLES_BASE_URL": ""}})
    steps = [
        *({"say": "/clear"}, {"sleep": 2}, {"say": "go"}, {"wait": "Stopped at the Cycles"}),
        *({"sh": f"echo '{edited}' > $CLAUDE_CONFIG_DIR/settings.json"}, {"sleep": 5}),
        *({"sh": f"echo >> {plugin}/hooks/relay.js"}, {"say": "/reload-plugins"}, {"sleep": 4}),
        *({"say": "more"}, {"wait": "Not sent: more", "timeout": 20}),
    ]
    run, _ = under_cycles(
        home,
        {"main": runaway(0.4, 8)},
        fake={"allocated": {cycles.USD: 10**8}},
        env={"CYCLES_CC_SKIP_TOOLS": "."},
        settings={},
        steps=steps,
        plugin_dir=plugin,
    )
    assert (served_usd(run), run.screens) == (0.8, {})
    assert files_holding(cycles.API_KEY, home.claude_dir) == []
