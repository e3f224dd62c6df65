"""The audit against plugins that are really installed in the real Claude Code."""

import json
import sys
from types import SimpleNamespace

import pytest

from tests.support import rig
from tests.support.home import REPO, TOOL, Home, tool_result

pytestmark = pytest.mark.xdist_group("audit")  # So that the plugins are planted only once.

# Two tools of about 650 tokens each; the first is always loaded. Each start leaves a mark.
SERVER = """
import json, sys
open(sys.argv[1], "a").write("started\\n")
tools = [{"name": n, "description": "word " * 400, "inputSchema": {"type": "object"}} for n in "ab"]
tools[0]["_meta"] = {"anthropic/alwaysLoad": True}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "planted", "version": "1"}},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        found = results.get(request["method"])
        answer = {"result": found} if found else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
WORDS = "lorem ipsum dolor sit amet " * 40  # 1,080 characters, or 270 tokens.
CACHED = {"input_tokens": 0, "output_tokens": 1, "cache_read_input_tokens": 50_000}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def plant(home):
    market, server = home.root / "a shop", home.root / "server.py"
    write(server, SERVER)
    start = {"command": sys.executable, "args": [str(server), str(home.root / "starts")]}
    names = ("heavy", "busy", "asleep", "tooled", "typed")
    listed = [{"name": name, "source": f"./{name}"} for name in names]
    shop = {"name": "shop", "owner": {"name": "shop"}, "plugins": listed}
    write(market / ".claude-plugin/marketplace.json", shop)
    for name in (*names, "loose"):
        about = "\nComponent inventory\n  Always-on: ~5 tok"
        write(market / name / ".claude-plugin/plugin.json", {"name": name, "description": about})
    for name, count in {"heavy": 8, "busy": 3, "asleep": 3, "loose": 1}.items():
        for n in range(count):
            write(market / name / f"skills/s{n}/SKILL.md", f"---\ndescription: {WORDS}\n---\nDo.")
    for n in range(2):
        write(market / f"heavy/agents/s{n}.md", f"---\nname: s{n}\ndescription: {WORDS}\n---\nDo.")
    hook = [{"hooks": [{"type": "command", "command": "true"}]}]
    write(market / "heavy/hooks/hooks.json", {"hooks": {"Stop": hook}})
    user_only = f"---\ndescription: {WORDS}\ndisable-model-invocation: true\n---\nDo."
    write(market / "typed/commands/go.md", user_only)
    # Claude Code drops a plugin's server whose command line is that of another.
    distinct = {**start, "args": [*start["args"], "plugin"]}
    write(market / "tooled/.mcp.json", {"mcpServers": {"my.db": distinct}})
    write(home.project / "CLAUDE.md", WORDS)
    script = [
        f"claude plugin marketplace add '{market}'",
        *(f"claude plugin install {name}@shop" for name in names),
        "claude plugin disable asleep@shop",
        *(f"claude mcp add-json {name} '{json.dumps(start)}'" for name in ("idle", "wanted")),
    ]
    done = home.claude({}, program=["sh", "-ec", "\n".join(script)])
    assert done.returncode == 0, done.stderr
    return market


def audit(home, *options, **run_options):
    command = [sys.executable, "-m", "mcp_cost", "audit", *options]
    run = home.claude({}, program=command, env={"PYTHONPATH": str(REPO)}, **run_options)
    assert (run.returncode, run.stderr, run.requests) == (0, "", [])
    return json.loads(run.stdout) if "--json" in options else run.stdout


def named(entries):
    return {entry["name"]: entry for entry in entries}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("audit"))
    market = plant(home)
    before = audit(home, "--json")
    started_early = (home.root / "starts").exists()
    main = [
        rig.turn(rig.tool("ToolSearch", query="select:mcp__wanted__b"), usage=CACHED),
        rig.turn(rig.tool("mcp__wanted__b"), rig.tool("Skill", skill="busy:s0"), usage=CACHED),
        rig.turn(rig.agent("w", subagent_type="mcp-cost:quick"), usage=CACHED),
        rig.turn("done", usage=CACHED),
    ]
    loose = ("--plugin-dir", market / "loose")
    home.claude({"main": main}, *loose, allow="Agent,Skill,mcp__wanted", server=True)
    starts, settings = (home.root / "starts").read_text(), home.claude_dir / "settings.json"
    saved = settings.read_text()
    after = audit(home, "--json")
    untouched = (starts, saved) == ((home.root / "starts").read_text(), settings.read_text())
    return SimpleNamespace(
        home=home, before=before, after=after, inert=untouched and not started_early
    )


def test_a_plugin_of_about_2700_tokens_is_sized_and_split(planted):
    heavy = planted.after["plugins"][0]
    assert heavy["name"] == "heavy"
    assert heavy["always_on_tokens"] == pytest.approx(2700, rel=0.03)
    assert heavy["skill_tokens"] == pytest.approx(8 * 270, rel=0.03)
    assert heavy["agent_tokens"] == pytest.approx(2 * 270, rel=0.03)
    assert heavy["hooks"] == ["Stop"]


def test_disabled_uninstalled_and_user_only_plugins_are_told_apart(planted):
    plugins = named(planted.after["plugins"])
    assert plugins["asleep"]["always_on_tokens"] == pytest.approx(3 * 270, rel=0.03)
    assert (plugins["asleep"]["enabled"], plugins["asleep"]["usd_30d"]) == (False, None)
    assert plugins["loose"]["scope"] == "session"
    assert 250 < plugins["loose"]["always_on_tokens"] < 400
    assert plugins["typed"]["always_on_tokens"] == 0


def test_mcp_servers_are_sized_as_loaded_or_deferred_and_memory_files_too(planted):
    servers = named(planted.after["mcp_servers"])
    assert sorted(servers) == ["idle", "wanted"]
    for entry in (*servers.values(), named(planted.after["plugins"])["tooled"]):
        mcp = entry["mcp"]
        assert mcp["tools"] == 2
        assert 500 < mcp["loaded_tokens"] == pytest.approx(mcp["deferred_tokens"], abs=5)
        assert entry["always_on_tokens"] == mcp["loaded_tokens"] + mcp["name_tokens"] < 1000
    [memory] = planted.after["memory_files"]
    assert memory["name"] == str(planted.home.project / "CLAUDE.md")
    assert 270 <= memory["always_on_tokens"] < 400


def test_the_heavy_and_unused_are_ranked_with_their_cost_and_command(planted):
    found = planted.after
    uses = {e["name"]: e["uses_30d"] for e in (*found["plugins"], *found["mcp_servers"])}
    assert {name for name in uses if uses[name]} == {"busy", "wanted", "mcp-cost"}
    assert [cut["command"] for cut in found["cuts"]] == [
        "claude plugin disable heavy@shop",
        "claude plugin disable tooled@shop",
        "/mcp disable idle",
    ]
    heavy = found["cuts"][0]
    assert heavy["usd_30d"] == pytest.approx(4 * heavy["always_on_tokens"] * 0.2 / 1e6)
    assert "hooks" in heavy["reason"]


def test_the_audit_starts_no_server_and_changes_no_setting(planted):
    assert planted.inert


def test_before_any_session_the_unknown_is_null_and_nothing_is_called_unused(planted):
    found = planted.before
    tooled = named(found["plugins"])["tooled"]
    assert (tooled["mcp"], tooled["unmeasured_servers"]) == (None, ["my.db"])
    assert (found["mcp_servers"], found["memory_files"], found["cuts"]) == (None, None, [])
    assert "cannot be told" in found["summary"]
    assert "have not been measured" in found["notes"][0]


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[1]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_the_terminal_shows_the_commands_and_labels_the_counterfactual(planted, version):
    text = audit(planted.home, version=version)
    assert "    claude plugin disable heavy@shop\n" in text
    assert "asleep (off)" in text
    assert "mcp-cost:quick" in text
    assert "A counterfactual, not a saving" in text


def test_the_tool_measures_the_session_that_calls_it_and_may_find_nothing_to_cut(home):
    write(home.project / "CLAUDE.md", WORDS)
    run = home.claude({"main": [rig.turn(rig.tool(f"{TOOL}audit_plugins"))]}, server=True)
    found = tool_result(run.requests[-1])
    assert len(found["memory_files"]) == 1
    assert found["summary"].startswith("Nothing is worth cutting")
