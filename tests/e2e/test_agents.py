"""The crew in the real Claude Code, judged by what the scripted API was sent."""

import json
import re
import subprocess

import pytest
import yaml

from mcp_cost.features.crew.routing import CREW
from tests.support import rig
from tests.support.home import REPO, TOOL, told, tool_result

READ_ONLY = ("scout", "planner", "reviewer", "architect")
MOST_ADDED_CHARS = 2200


def spawning(names):
    return [rig.turn(*(rig.agent(name, subagent_type=f"mcp-cost:{name}") for name in names))]


def offered(request):
    return {tool["name"] for tool in request["body"]["tools"] if not tool.get("defer_loading")}


def test_the_definitions_agree_with_the_routing_table_and_hand_back_to_each_other():
    files = {path.stem: path.read_text().split("---\n") for path in (REPO / "agents").iterdir()}
    assert {name: yaml.safe_load(head)["model"] for name, (_, head, _) in files.items()} == CREW
    for name, (_, _, body) in files.items():
        others = set(re.findall(r"HANDBACK mcp-cost:(\w+)", body))
        assert len(others) >= 2
        assert others <= set(CREW) - {name}
        assert "CLAUDE.md" in body


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[1]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_each_agent_asks_for_its_pinned_model(home, version):
    run = home.claude({"main": spawning(CREW)}, model="opus", version=version)
    asked = {r["script"]: r["body"]["model"].split("-")[1] for r in run.requests}
    assert asked == {"main": "opus", **CREW}


@pytest.mark.parametrize("settings", [{}, {"disableAllHooks": True}])
@pytest.mark.thorough(but=["settings1"])
def test_only_quick_and_coder_can_change_a_file(home, settings):
    def attempts(name):
        old = home.project / f"{name}.old"
        old.write_text("before")
        return [
            rig.turn(rig.tool("Read", file_path=str(old))),
            rig.turn(
                rig.tool("Edit", file_path=str(old), old_string="before", new_string="after"),
                rig.tool("Write", file_path=str(home.project / f"{name}.write"), content="x"),
                rig.bash(f"touch {name}.shell"),
                rig.agent("deputy"),
            ),
        ]

    scenario = {"main": spawning(CREW), **{name: attempts(name) for name in CREW}}
    run = home.claude(scenario, allow="Agent,Bash,Edit,Write", settings=settings)
    changed = {path.name for path in home.project.iterdir() if path.read_text() != "before"}
    assert changed == {"quick.old", "quick.shell", "coder.old", "coder.shell", "coder.write"}
    assert all(run.scripts.count(name) == 3 for name in CREW)
    assert "deputy" not in run.scripts
    for request in run.requests:
        if request["script"] in READ_ONLY:
            assert offered(request) == {"Read", "Grep", "Glob"}


def test_the_reviewer_reads_a_diff_with_the_hooks_off(home):
    script = "git init -q; echo old > a; git add a; git -c user.name=t -c user.email=t commit -qm a"
    subprocess.run(f"{script}; echo new > a", shell=True, check=True, cwd=home.project)
    scenario = {
        "main": spawning(["reviewer"]),
        "reviewer": [rig.turn(rig.tool(f"{TOOL}read_diff"))],
    }
    run = home.claude(scenario, server=True, settings={"disableAllHooks": True})
    first, second = (r for r in run.requests if r["script"] == "reviewer")
    assert offered(first) == {"Read", "Grep", "Glob", f"{TOOL}read_diff"}
    assert "-old\n+new" in tool_result(second)["diff"]


def test_the_whole_plugin_adds_at_most_2200_characters_and_hides_no_tool(home):
    def sent(request):
        parts = [request["body"][part] for part in ("system", "tools", "messages")]
        return json.dumps(parts, ensure_ascii=False, separators=(",", ":"))

    search = rig.tool("ToolSearch", query="cheapest subagent")
    call = rig.tool(f"{TOOL}route", kind="search", target_known=False)
    without = home.claude({}, model="opus", plugin_dir=None).requests[0]
    run = home.claude({"main": [rig.turn(search), rig.turn(call)]}, model="opus", server=True)
    first = sent(run.requests[0])
    added = len(first) - len(sent(without))
    print(f"The plugin adds {added:,} characters.")
    assert 1000 < added <= MOST_ADDED_CHARS

    tools = home.mcp(lambda client: client.list_tools()).tools
    assert [tool.name for tool in tools if f"{TOOL}{tool.name}" not in first] == []
    assert f'"tool_name": "{TOOL}route"' in told(run.requests[1])
    assert tool_result(run.requests[2])["agent"] == "mcp-cost:scout"

    for path in (REPO / "skills").glob("*/SKILL.md"):
        head = yaml.safe_load(path.read_text().split("---\n")[1])
        listed = not head.get("disable-model-invocation")
        assert (f"mcp-cost:{path.parent.name}" in first) == listed
        assert (json.dumps(head["description"])[1:-1] in first) == listed
