"""The recipe in docs/security.md, with a scratch /etc in a mount namespace of its own."""

import json
import shutil
import tempfile

import pytest

from tests.support import lines, rig
from tests.support.home import BARE_PYTHON, REPO, costing, runaway, served_usd, told

HEADLESS = ("-p", "go", "--model", lines.MODEL, "--allowedTools", "Bash")


def managed_run(home, scenario, *args, sandbox=False, settings=None, seated=True):
    page = (REPO / "docs/security.md").read_text()
    recipe = page.partition("managed-settings.json`:\n\n```json\n")[2].partition("```")[0]
    recipe = json.loads(recipe.replace("/opt/mcp-cost", str(REPO)))
    if not sandbox:
        del recipe["sandbox"]
    if not seated:  # The user installs the plugin, on a machine with other managed settings.
        recipe, args = {"cleanupPeriodDays": 60}, (*args, "--plugin-dir", REPO)
    etc = home.root / "etc"
    (etc / "claude-code").mkdir(parents=True)
    for name in ("passwd", "group", "ld.so.cache"):
        shutil.copy(f"/etc/{name}", etc)
    (etc / "claude-code/managed-settings.json").write_text(json.dumps(recipe))
    (etc / "claude-code/mcp-cost.json").write_text('{"limits": {"session_usd": 1}}')
    mounted = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc]
    program = [*mounted, "claude", *HEADLESS, *args]
    with tempfile.TemporaryDirectory() as short:  # The sandbox's sockets need a short path.
        env = {"MCP_COST_PYTHON": str(BARE_PYTHON), "TMPDIR": short}
        return rig.run(scenario, env=env, root=home.root, settings=settings, program=program)


@pytest.mark.parametrize(
    ("args", "settings"),
    [
        ((), {"disableAllHooks": True}),
        ((), {"enabledPlugins": {"mcp-cost@mcp-cost": False}}),
        (("--safe-mode",), {}),
        (("--bare",), {}),
    ],
)
@pytest.mark.thorough(but=["args1-settings1"])
def test_a_managed_plugin_and_limit_hold_whatever_the_user_sets(home, args, settings):
    home.configure(mode="off", limits={"session_usd": None})
    run = managed_run(home, {"main": runaway(0.4)}, *args, settings=settings)
    assert served_usd(run) == 0.8
    assert "Your administrator set this limit" in run.stdout


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.thorough
def test_in_the_sandbox_a_script_reaches_neither_our_files_nor_the_api(home, sandbox):
    home.limit(step_usd=5)
    (home.project / "try.sh").write_text(
        "touch ran; rm -r $CLAUDE_CONFIG_DIR/mcp-cost\n"
        "timeout 10 claude --bare -p '[[script:child]]'; echo finished"
    )
    run = managed_run(home, {"main": [costing(0.4, rig.bash("sh try.sh"))]}, sandbox=sandbox)
    assert (home.project / "ran").exists(), told(run.requests[-1])[-900:]
    assert (home.state / "config.json").exists() == sandbox
    assert ("child" not in run.scripts) == sandbox


def test_a_users_own_install_still_follows_tools_and_subagents(home):
    """There, Claude Code gives the relay none of the classic hook events."""
    main = [rig.turn(rig.agent("w", subagent_type="Explore")), *[rig.turn(rig.bash("cat x"))] * 30]
    run = managed_run(home, {"main": main}, "--allowedTools", "Agent", seated=False)
    assert run.scripts.count("main") == 11
    assert "looks like a loop" in told(run.requests[-1])
    assert "Explore" in [row["key"] for row in home.json("report", "--by", "agent")["rows"]]
    assert home.json("status")["way_in"] == "relay"
    assert "Stopped a loop" in home.cli("check").stdout
