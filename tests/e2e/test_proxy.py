"""`run --proxy` around the real Claude Code and Codex."""

import json
import sys

import pytest

from tests.e2e.test_jobs import CLAUDE, shell
from tests.support import apps_rig, rig
from tests.support.home import costing, served_usd

JOB = "mcp-cost run --proxy --summary s.json --usd"


def summary(home):
    return json.loads((home.project / "s.json").read_text())


def reported_usd(home):
    """Once the apps' own histories have been read too."""
    home.scan()
    return pytest.approx(home.ledger_usd())


def uneven(*costs):
    return [costing(usd, rig.bash(f"echo {n}")) for n, usd in enumerate(costs)]


def test_a_bare_run_finishes_good_work_and_the_next_stops_at_the_cap(home):
    scenario = {"main": [*uneven(0.1), costing(0.05, "finished")], "dear": uneven(0.3, 0.02, 1.2)}
    script = f"{CLAUDE} --bare -p go && {CLAUDE} --bare -p [[script:dear]]"
    done = shell(home, scenario, f"{JOB} 1 sh -c '{script}'")
    assert json.loads(done.stdout.splitlines()[0])["result"] == "finished", done.stderr
    assert (done.returncode, "job's limit" in done.result["result"]) == (3, True)
    assert 0.9 < served_usd(done) == summary(home)["usd"] <= 1
    assert reported_usd(home) == served_usd(done)
    assert [run["stopped"] for run in summary(home)["runs"]] == [False, True]


@pytest.mark.thorough
def test_with_the_plugin_too_a_request_is_held_once_and_counted_once(home):
    done = shell(home, {"main": uneven(0.3, 0.02, 0.3, 1.2)}, f"{JOB} 1 {CLAUDE} -p go")
    assert (done.returncode, summary(home)["guarded"]) == (3, True)
    assert 0.9 < served_usd(done) == summary(home)["usd"] <= 1
    assert reported_usd(home) == served_usd(done)


@pytest.mark.thorough
def test_a_scripts_run_that_goes_round_the_proxy_is_ended(home):
    (home.project / ".claude").mkdir()
    settings = '{"env": {"ANTHROPIC_BASE_URL": "%s"}}'
    (home.project / "job.sh").write_text(f"{CLAUDE} --bare -p go; touch went-on")
    script = f"printf '{settings}' $ANTHROPIC_BASE_URL > .claude/settings.json; {JOB} 5 sh job.sh"
    done = shell(home, {"main": [costing(0.4, "finished", wait=5)]}, script)
    assert (done.returncode, "round the proxy" in done.stderr) == (4, True)
    assert not (home.project / "went-on").exists()


def test_codex_is_held_by_a_cap_below_its_longest_answer(home):
    script = [apps_rig.shell(f"echo {n}", input=1, output=n) for n in (2_500, 100, 100_000)]
    done = apps_rig.run("codex", script, home.root, wrapper=[*JOB.split(), "1"])
    usd = (
        sum(one["usage"]["output"] * 40 + one["usage"]["input"] * 8 for one in done.requests) / 1e6
    )
    assert (done.returncode, len(done.requests), 0.9 < usd <= 1) == (3, 3, True), done.stderr
    assert reported_usd(home) == usd


@pytest.mark.thorough
def test_a_script_spends_from_the_teams_budget(home, database):
    name = database.budget(0.5)
    team = {"MCP_COST_TEAM_URL": database.url("ana"), "MCP_COST_TEAM_BUDGET": name}
    (home.project / "job.py").write_text(
        "import anthropic\nwhile True: anthropic.Anthropic().messages.create(timeout=30, "
        "model='claude-sonnet-5-5', max_tokens=64000, messages=[dict(role='user', content='hi')])"
    )
    scenario = {"side": [costing(usd, "ok") for usd in (0.1, 0.02, 0.6, 0.6)]}
    done = shell(home, scenario, f"{JOB} 5 {sys.executable} job.py", **team)
    assert (done.returncode, 0.45 < served_usd(done) <= 0.5) == (3, True), done.stderr
    assert (database.spent_usd(name), database.held_usd(name)) == (served_usd(done), 0)


@pytest.mark.thorough
@pytest.mark.parametrize("flags", ["", "--pure"])
def test_opencode_is_counted_once_with_its_plugin_or_without(home, flags):
    brief = {"description": "d", "prompt": "[[script:sub]]", "subagent_type": "general"}
    scripts = {
        "main": [apps_rig.tool("task", brief, output=20_000), apps_rig.say("finished", output=900)],
        "sub": [apps_rig.say("done", output=10_000)],
    }
    wrapper = [*JOB.split(), "1", "sh", "-c", f'true; "$@" {flags}', "sh"]
    done = apps_rig.run("opencode", scripts, home.root, wrapper=wrapper)
    assert (done.returncode, "finished" in done.stdout) == (0, True), done.stderr
    home.scan()
    assert 0.309 < summary(home)["usd"] <= home.ledger_usd() + 1e-9 < 0.315
