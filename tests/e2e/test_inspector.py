"""Every tool, through the MCP Inspector."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.server.test_every_tool import CALLS, crowded  # noqa: F401
from tests.support import rig
from tests.support.home import REPO

INSPECTOR = rig.TOOLS / "inspector/node_modules/.bin/mcp-inspector"


@pytest.mark.parametrize("tools", [["balance"], list(CALLS)], ids=["one", "all"])
@pytest.mark.thorough(but=["one"])
def test_each_tool_works_through_the_inspector(home, crowded, tools):  # noqa: F811
    assert INSPECTOR.exists(), "The MCP Inspector is missing: run scripts/setup-tests"
    env = {**home.env, **crowded[0], "MCP_COST_PYTHON": sys.executable}
    server = {"command": "sh", "args": [str(REPO / "hooks/run.sh"), "cli", "serve"], "env": env}
    config = home.root / "inspector.json"
    config.write_text(json.dumps({"mcpServers": {"cost": server}}))
    path = f"{os.path.dirname(shutil.which('node'))}:{env['PATH']}"

    def inspect(method, *options):
        command = [INSPECTOR, "--cli", "--config", config, "--server", "cost", "--method", method]
        done = subprocess.run(
            [*command, *options],
            env={**env, "PATH": path},
            cwd=home.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def call(name, arguments):
        pairs = [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in arguments.items()]
        options = [word for pair in pairs for word in ("--tool-arg", pair)]
        return inspect("tools/call", "--tool-name", name, *options)

    assert {tool["name"] for tool in inspect("tools/list")[1]["tools"]} == CALLS.keys()
    for name in tools:
        good, expected, _ = CALLS[name]
        code, result = call(name, good)
        assert code == 0, result
        # JavaScript prints 5.0 as 5.
        assert expected.removesuffix(".0") in json.dumps(result["structuredContent"])
    code, result = call("route", CALLS["route"][2])
    assert code != 0
    assert "'mechanical'" in result["content"][0]["text"]
