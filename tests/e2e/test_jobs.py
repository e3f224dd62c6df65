"""`run` and `check` around the real Claude Code, and the examples in docs/unattended.md."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import lines, rig
from tests.support.home import BARE_PYTHON, REPO, TOOL, costing, runaway, served_usd, tool_result

PAGE = (REPO / "docs/unattended.md").read_text()
CLAUDE = "claude --permission-mode manual --allowedTools Bash --output-format json"


def shell(home, scenario, script, **env):
    """With `mcp-cost` and the pinned `claude` on PATH, and nothing installed or configured."""
    script = f'PATH="$PATH:{Path(sys.executable).parent}"\n{script}'
    env = {"ANTHROPIC_MODEL": lines.MODEL, **env}
    return rig.run(scenario, env=env, program=["bash", "-ec", script], root=home.root)


def example(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", PAGE)[1]


def test_the_github_actions_job_fails_at_its_cap_and_reports_on_the_jobs_page(home):
    step = yaml.safe_load(example("yaml"))["jobs"]["review"]["steps"][-1]
    page = home.root / "summary.md"
    main = [costing(usd, rig.bash(f"git show {usd}")) for usd in (0.1, 0.35, 0.3, 0.4, 0.4)]
    done = shell(home, {"main": main}, step["run"], GITHUB_STEP_SUMMARY=str(page))
    summary = json.loads((home.project / "cost.json").read_text())
    assert (done.returncode, summary["limit"], summary["guarded"]) == (3, "session_usd", True)
    assert 0.75 <= served_usd(done) == summary["usd"] <= 1
    assert "| stopped |" in page.read_text()
    assert "mcp__plugin_mcp-cost" not in json.dumps(done.requests[0]["body"])


def test_the_sdk_program_shares_one_cap_and_tells_a_stop_from_an_answer(home):
    program = example("python").replace('"Exports are empty"', '"Exports are empty", "A third"')
    (home.project / "triage.py").write_text(program.replace("Exports are empty", "[[script:b]]"))
    command = re.search(r"`(mcp-cost run .*? python triage.py)`", PAGE)[1]
    scenario = {"main": [costing(0.3, "an index is missing")], "b": runaway(0.3)}
    done = shell(home, scenario, command.replace("python", sys.executable))
    assert done.stdout.splitlines() == ["an index is missing", "STOPPED", "STOPPED"], done.stderr
    assert (done.returncode, 0.9 <= served_usd(done) <= 1) == (3, True)


@pytest.mark.thorough
def test_a_nested_run_is_in_the_job_and_good_work_finishes_with_the_tools(home):
    main = [
        costing(0.1, rig.bash(f"{CLAUDE} -p '[[script:inner]]' < /dev/null")),
        costing(0.1, rig.tool(f"{TOOL}balance")),
        costing(0.05, "finished"),
    ]
    job = f"mcp-cost run --usd 2 --tools --summary s.json {CLAUDE} --allowedTools {TOOL}balance"
    done = shell(home, {"main": main, "inner": [costing(0.3, "inner")]}, f"{job} -p go")
    assert (done.returncode, done.result["result"], done.stderr) == (0, "finished", "")
    assert tool_result(done.requests[-1])["limits"]["session_usd"]["remaining"] == 1.5
    runs = json.loads((home.project / "s.json").read_text())["runs"]
    assert sorted(run["usd"] for run in runs) == [0.25, 0.3]


@pytest.mark.parametrize(
    "unguarded", [f"{CLAUDE} --bare --no-session-persistence", f"env -u MCP_COST_JOB {CLAUDE}"]
)
@pytest.mark.thorough(but=["unguarded0"])
def test_an_unguarded_run_is_ended_with_the_script_around_it(home, unguarded):
    job = f"mcp-cost run --usd 5 -- sh -c '{unguarded} -p go; touch went-on'"
    done = shell(home, {"main": runaway(0.4, 3, wait=5)}, job)
    assert (done.returncode, len(done.requests) <= 1) == (4, True)
    assert not (home.project / "went-on").exists()


@pytest.mark.parametrize(("trusted", "usd"), [(False, 0.8), (True, 1.6)])
@pytest.mark.thorough
def test_a_piped_message_lifts_the_environments_limit_only_if_allowed(home, trusted, usd):
    home.configure(trust_piped_commands=trusted)
    messages = [{"role": "user", "content": text} for text in ("/mcp-cost:pause", "go")]
    piped = "".join(json.dumps({"type": "user", "message": one}) + "\n" for one in messages)
    (home.project / "in").write_text(piped)
    streams = "--input-format stream-json --output-format stream-json --verbose"
    env = {"MCP_COST_SESSION_USD": "1", "MCP_COST_PYTHON": str(BARE_PYTHON)}
    script = f"{CLAUDE} -p {streams} --plugin-dir {shlex.quote(str(REPO))} < in"
    assert served_usd(shell(home, {"main": runaway(0.4, 4)}, script, **env)) == usd


def test_check_fails_when_the_repository_switched_the_hooks_off(home):
    (home.project / ".claude").mkdir()
    (home.project / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    home.claude({"main": runaway(0.4, 1)})
    checked = home.cli("check")
    assert (checked.returncode, "disableAllHooks" in checked.stdout) == (4, True)


@pytest.mark.thorough
def test_a_killed_request_is_charged_an_estimate_and_the_next_run_has_the_rest(home):
    kill = rig.bash("(sleep 1; kill -KILL $CLAUDE_PID) > /dev/null 2>&1 &")
    scenario = {"main": [costing(0.3, kill), costing(0.3, "never sent", wait=30)]}
    script = f"{CLAUDE} -p go; sleep 0.6; {CLAUDE} -p [[script:next]]"
    scenario["next"] = [costing(0.3, "finished")]
    done = shell(home, scenario, f"mcp-cost run --usd 1 --summary s.json -- sh -c '{script}'")
    assert (done.returncode, done.result["result"]) == (0, "finished")
    assert 0 < json.loads((home.project / "s.json").read_text())["estimated_usd"] < 0.4


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["claude", "--proxy claude --bare"])
def test_a_job_that_a_broken_config_stops_says_so(home, how):
    home.configure()
    (home.state / "config.json").write_text('{"limits": {"day_usd": 1,}}')
    done = shell(home, {}, f"mcp-cost run --usd 5 --summary s.json {how} -p go")
    summary = json.loads((home.project / "s.json").read_text())
    assert (done.returncode, done.requests, summary["limit"]) == (3, [], "on_error")
    assert "config.json" in summary["reason"]


@pytest.mark.thorough
def test_the_team_has_its_charges_and_its_money_back_when_run_returns(home, database):
    name = database.budget(50)
    team = {"MCP_COST_TEAM_URL": database.url("ana"), "MCP_COST_TEAM_BUDGET": name}
    job = f"mcp-cost run --usd 1 --summary s.json {CLAUDE} -p go"
    done = shell(home, {"main": runaway(0.3)}, job, **team)
    assert json.loads((home.project / "s.json").read_text())["team_synced"], done.stderr
    assert (database.spent_usd(name), database.held_usd(name)) == (served_usd(done), 0)
    assert (done.returncode, 0.9 <= served_usd(done) <= 1) == (3, True)
