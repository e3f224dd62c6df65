import json
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from mcp_cost.cli.app import cli
from tests.support.home import REPO


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A config folder with a few dozen sessions, forks among them, and their true usage."""
    out = tmp_path_factory.mktemp("generated")
    options = ["--size", "40MB", "--seed", "1", "--resume-rate", "0.25", "--days", "45"]
    generator = REPO / "tests/support/gen_history.py"
    subprocess.run([sys.executable, generator, out, *options], check=True, capture_output=True)
    return out, json.loads((out / "truth.json").read_text())


@pytest.fixture
def command(home, monkeypatch):
    """Run a command in this process, which is many times quicker. A UserError is raised."""

    def run(*arguments, **env):
        monkeypatch.chdir(env.pop("cwd", home.project))
        for name, value in {**home.env, **env}.items():
            monkeypatch.setenv(name, str(value))
        time.tzset()
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    monkeypatch.delenv("COLUMNS", raising=False)
    return run
