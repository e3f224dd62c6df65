"""Every message names a command that this user has, and the terminal's commands need no Unix."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from mcp_cost import command
from mcp_cost.cli.app import COMMANDS
from tests.support import lines
from tests.support.home import REPO, Home
from tests.support.relay import Relay


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "Zoë's home")


@pytest.fixture
def from_the_marketplace(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/usr/bin/python3")  # With no command beside it.


def typed(home, text):
    """Run the first command that the text names, for its version only."""
    named = re.search(r"`(.*?mcp-cost) \w", text)[1]
    env = {**home.env, "MCP_COST_PYTHON": os.path.join(sys.prefix, "bin/python")}
    return subprocess.check_output(f"{named} --version", shell=True, env=env, text=True)


@pytest.mark.usefixtures("from_the_marketplace")
def test_the_guard_names_the_plugins_own_command_until_setup_has_added_one(home):
    home.configure(paused_until="never")
    relay = Relay(home)
    assert command.launcher() in relay.for_user[0]
    assert "Only the user" in relay.command("setup", origin="scheduled-trigger")
    said = relay.command("setup")
    assert typed(home, said).startswith("mcp-cost, version")
    found = f"{said.splitlines()[-1]}; command -v mcp-cost"
    link = subprocess.check_output(found, shell=True, env=home.env, text=True).strip()
    assert link == command.link(home.paths)
    on_path = Relay(home, "later", env={"PATH": os.path.dirname(link)})
    assert "`mcp-cost pause`" in on_path.for_user[0]


def test_setup_leaves_a_command_that_is_already_there(home):
    own = home.root / "home/.local/bin/mcp-cost"
    own.parent.mkdir(parents=True)
    own.write_text("theirs")
    Relay(home).command("setup")
    assert own.read_text() == "theirs"


def test_the_link_follows_an_update_from_the_marketplace_and_nothing_else(home, monkeypatch):
    old, new = (f"{home.claude_dir}/plugins/cache/mcp-cost/mcp-cost/{n}" for n in (1, 2))
    command.link_to(home.paths, command.launcher(old))
    for running, expected in ((str(REPO), old), (new, new)):
        monkeypatch.setattr(command, "plugin_root", lambda running=running: running)
        command.follow_update(home.paths)
        assert command.linked(home.paths) == command.launcher(expected)


def test_a_terminal_message_names_a_command_that_runs(home):
    said = home.cli("status", "--session", "nobody").stderr
    assert typed(home, said).startswith("mcp-cost, version")


def test_the_stores_stub_for_python3_is_passed_over(home):
    apps, real = home.root / "WindowsApps", home.root / "bin"
    for folder in (apps, real):
        folder.mkdir()
    (apps / "python3").write_text("#!/bin/sh\necho Python was not found >&2; exit 49\n")
    (apps / "python3").chmod(0o755)
    (real / "python").symlink_to(sys.executable)
    (real / "sh").symlink_to(shutil.which("sh"))
    assert home.hook("Stop", env={"PATH": f"{apps}:{real}", "MCP_COST_PYTHON": ""}) == {}


# Windows cannot be run here. This takes away what it lacks, once the libraries have chosen a side.
AS_ON_WINDOWS = """
import asyncio, click, io, json, multiprocessing.connection, os, psutil, signal
import rich.console, subprocess, sys, sysconfig, time, zoneinfo
for name in ("fcntl", "termios", "tty", "pwd", "grp", "resource"):
    sys.modules[name] = None
for name in "fork nice getuid geteuid setsid killpg getpgrp tcgetpgrp fchmod pread".split():
    delattr(os, name)
del time.tzset, signal.SIGHUP, signal.SIGKILL
sys.platform = "win32"
import mcp_cost.launch
from mcp_cost.cli import app
results = {}
for line in sys.argv[1:]:
    out = io.BytesIO()
    sys.stdout = sys.stderr = pipe = io.TextIOWrapper(out, "cp1252", write_through=True)
    try:
        app.main(line.split())
    except SystemExit as done:
        results[line] = (done.code, out.getvalue().decode("cp1252"))
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
print(json.dumps(results))
"""


def test_without_unix_the_commands_run_and_say_that_enforcing_needs_wsl(home):
    home.append(lines.response(1.5, cwd="C:\\Users\\家"))
    working = [f"{name} --help" for name in COMMANDS]
    working += ["status", "check --since 1m", "log", "limit day_usd 5", "pause", "resume", "pace"]
    working += ["report --by project", "replay", "prices", "import"]
    refusing = {"doctor": 1, "install": 2, "run --usd 1 claude": 2}
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS, *working, *refusing],
        env={**home.env, "PATH": str(home.root), "PYTHONPATH": str(REPO)},
        cwd=home.project,
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    results = json.loads(done.stdout)
    assert {line: code for line, (code, _) in results.items() if code} == refusing
    assert "$1.50" in results["report --by project"][1]
    assert all("WSL" in results[line][1] for line in refusing)
