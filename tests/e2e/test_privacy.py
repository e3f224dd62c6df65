"""What we keep, what we import and what we connect to."""

import subprocess
import sys

import pytest

from tests.support import rig
from tests.support.enforcing import enforcing_modules
from tests.support.home import BARE_PYTHON, REPO, TOOL, costing, runaway, served_usd

MARKER = "zebra-marker-7421"
# Every process that starts with this on its path notes each socket it connects or resolves.
WATCH_SOCKETS = """
import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        open(os.path.join(os.environ["HOME"], "connections"), "a").write(f"{event} {sys.argv}\\n")
sys.addaudithook(note)
open(os.path.join(os.environ["HOME"], "watched"), "a").write(f"{sys.argv}\\n")
"""


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[0]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_conversation_text_is_kept_nowhere_but_in_the_handoff(home, version):
    home.configure(limits={"session_usd": 2}, context={"handoff_headless": True})
    calls = [
        rig.bash(f"echo {MARKER}", description=MARKER),
        rig.bash(f"rm ~/.claude/mcp-cost/{MARKER}"),
        rig.agent("w", description=MARKER),
        rig.tool("CronCreate", cron="0 0 1 1 *", prompt=MARKER),
        rig.tool("Skill", skill=MARKER, args=MARKER),
        rig.tool(f"{TOOL}request_budget", usd=1, reason=MARKER),
        rig.tool(f"{TOOL}reserve", id=MARKER, usd=0.01),
        rig.tool(f"{TOOL}settle", id=MARKER, usd=0.01),
    ]
    scenario = {"main": [*(costing(0.1, MARKER, call) for call in calls), *runaway(0.4)]}
    options = {"prompt": MARKER, "server": True, "allow": "Bash,Agent,CronCreate,Skill"}
    served = served_usd(home.claude(scenario, version=version, **options))
    assert served == (1.6 if version == rig.PINNED else 2)  # Command hooks go by likely costs.
    home.scan()
    files = [path for path in home.state.rglob("*") if path.is_file()]
    holding = [
        path.relative_to(home.state) for path in files if MARKER.encode() in path.read_bytes()
    ]
    assert [str(path).startswith("handoff") for path in holding] == [True]
    assert {path.stat().st_mode & 0o077 for path in files if path.name != "config.json"} == {0}


@pytest.mark.thorough
def test_nothing_opens_a_connection_unless_asked_to(home):
    plugin = home.root / "plugin"
    names = (".claude-plugin", "hooks", "mcp_cost")
    plugin.mkdir()
    subprocess.run(["cp", "-r", *(REPO / name for name in names), plugin], check=True)
    with (plugin / "mcp_cost/__init__.py").open("a") as file:
        file.write(WATCH_SOCKETS)
    calls = [rig.tool(f"{TOOL}{name}") for name in ("balance", "pace", "report")]
    for version in (rig.PINNED, rig.OLDER[0]):
        home.claude({"main": [rig.turn(*calls)]}, plugin_dir=plugin, server=True, version=version)
    commands = [
        "status",
        "report",
        "report --html r.html",
        "pace",
        "prices",
        "doctor",
        "replay",
        "log",
    ]
    script = "; ".join(f"{sys.executable} -m mcp_cost {command}" for command in commands)
    env = {"PYTHONPATH": str(plugin)}
    rig.run({}, env=env, program=["sh", "-c", script], root=home.root)
    watched = (home.root / "home/watched").read_text()
    assert all(f"'{job}'" in watched for job in ("worker", "hook", "serve", "replay"))
    assert not (home.root / "home/connections").exists()

    find = [sys.executable, "-m", "mcp_cost", "find", "anything"]
    home.configure(catalog={"url": "http://127.0.0.1:9"})
    rig.run({}, env=env, program=find, root=home.root)
    assert "socket.connect" in (home.root / "home/connections").read_text()


def test_the_whole_enforcing_path_imports_on_bare_python_39():
    modules = enforcing_modules()
    assert "mcp_cost.features.team.cycles" in modules
    code = f"import sys; assert sys.version_info[:2] == (3, 9); sys.path.insert(0, {str(REPO)!r})\n"
    code += "\n".join(f"import {module}" for module in (*modules, "mcp_cost.launch"))
    done = subprocess.run([BARE_PYTHON, "-SI", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
