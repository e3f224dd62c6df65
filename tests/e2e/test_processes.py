"""Missing interpreters, broken updates and hung workers, in the real Claude Code."""

import shutil

import pytest

from tests.support import rig
from tests.support.home import DECLINE, WORKER, costing, runaway, served_usd

STREAM = ("--output-format", "stream-json", "--verbose")


def midway(command):
    return {"main": [costing(0.2, rig.bash(command)), *runaway(0.2, 8)]}


@pytest.mark.parametrize(("on_error", "spent"), [("allow", 0.8), ("block", 0)])
@pytest.mark.thorough
def test_with_no_interpreter_the_user_is_told_and_on_error_decides(home, on_error, spent):
    home.configure(on_error=on_error)
    tools = home.root / "bin"
    tools.mkdir()
    for name in ("sh", "bash", "grep", "cat", "tr"):
        (tools / name).symlink_to(shutil.which(name))
    env = {"PATH": str(tools), "MCP_COST_PYTHON": "/no/such/python"}
    run = home.claude({"main": runaway(0.4, 2)}, *STREAM, env=env)
    assert served_usd(run) == spent
    assert "No Python was found" in run.stdout


def test_when_no_worker_will_start_the_command_hooks_take_over(home, plugin):
    home.configure(limits={"session_usd": 1}, on_error="allow")
    breaks = (
        f"echo 'raise SystemExit' > {plugin}/mcp_cost/apps/claude_code/worker.py; kill -9 {WORKER}"
    )
    run = home.claude(midway(breaks), *STREAM, plugin_dir=plugin)
    assert served_usd(run) == 1
    assert "Command hooks are guarding this session instead" in run.stdout
    assert home.json("status")["way_in"] == "hooks"


@pytest.mark.thorough
def test_a_worker_that_hangs_every_time_does_not_hang_claude_code(home, plugin):
    home.limit(session_usd=1)
    (plugin / "mcp_cost/apps/claude_code/worker.py").write_text("import time\ntime.sleep(600)\n")
    run = home.claude({"main": runaway(0.2)}, plugin_dir=plugin)
    assert (run.returncode, served_usd(run)) == (0, 1)


@pytest.mark.thorough
def test_a_session_stays_guarded_through_a_plugin_update(home, plugin):
    home.limit(session_usd=1)
    update = (
        f"cp -r {plugin} {plugin}.new; rm -r {plugin}; mv {plugin}.new {plugin}; kill -9 {WORKER}"
    )
    assert served_usd(home.claude(midway(update), plugin_dir=plugin)) == 1


@pytest.mark.thorough
def test_the_limits_survive_a_reload_of_the_relay(home, plugin):
    home.limit(session_usd=1)
    loosen = "rm -r $CLAUDE_CONFIG_DIR/mcp-cost $CLAUDE_CONFIG_DIR/projects"
    steps = [
        *({"say": "go"}, *DECLINE, {"wait": "Stopped at the session limit"}),
        *(
            {"sh": f"{loosen}; echo >> {plugin}/hooks/relay.js"},
            {"say": "/reload-plugins"},
            {"sleep": 2},
        ),
        *({"say": "more"}, *DECLINE, {"wait": "Not sent: more"}),
    ]
    run = home.claude({"main": runaway(0.4)}, steps=steps, plugin_dir=plugin)
    assert (served_usd(run), run.screens) == (0.8, {})


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[0]])
@pytest.mark.parametrize(("on_error", "spent"), [("allow", 1.8), ("block", 0.2)])
@pytest.mark.thorough
def test_an_update_that_breaks_the_guard_is_said_and_on_error_decides(
    home, plugin, version, on_error, spent
):
    home.configure(on_error=on_error)
    breaks = f"echo 'not python' > {plugin}/mcp_cost/guard/guard.py; kill -9 {WORKER}"
    run = home.claude(midway(breaks), *STREAM, plugin_dir=plugin, version=version)
    assert served_usd(run) == spent
    assert "The guard could not run" in run.stdout + run.transcripts[0].read_text()


@pytest.mark.thorough
def test_removing_the_plugin_mid_session_does_not_send_the_model_back_to_work(home, plugin):
    run = home.claude(
        {"main": [rig.turn(rig.bash(f"rm -r {plugin}"))]}, plugin_dir=plugin, version=rig.OLDER[0]
    )
    assert len(run.requests) == 2


@pytest.mark.parametrize(("on_error", "spent"), [("allow", 0.8), ("block", 0.4)])
@pytest.mark.thorough
def test_with_neither_relay_nor_transcript_the_guard_says_that_it_is_blind(home, on_error, spent):
    home.configure(on_error=on_error)
    run = home.claude(
        {"main": runaway(0.4, 2)}, *STREAM, "--no-session-persistence", version=rig.OLDER[0]
    )
    assert served_usd(run) == spent
    assert "its spend is not counted" in run.stdout


@pytest.mark.parametrize(("on_error", "served"), [("allow", 2), ("block", 0)])
def test_a_hook_that_throws_obeys_on_error(home, plugin, on_error, served):
    home.configure(on_error=on_error)
    early = plugin / "hooks/early.js"
    early.write_text(early.read_text().replace("if (step.agentId) return", "throw new Error('no')"))
    run = home.claude({"main": [rig.turn(rig.bash("true"))]}, plugin_dir=plugin)
    assert len(run.requests) == served
    assert ("did not finish" in run.result["result"]) == (on_error == "block")
