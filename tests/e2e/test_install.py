"""Every way to install, outside the checkout, in a home with spaces and non-ASCII letters."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig

import pytest

from tests.support import rig
from tests.support.home import (
    BARE_PYTHON,
    REPO,
    TOOL,
    Home,
    costing,
    runaway,
    served_usd,
    tool_result,
)

OFFLINE_PIP = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(rig.TOOLS / "wheels")}
OFFLINE_PIP["PIP_COMPILE"] = "0"  # Few of the modules are ever imported.


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "Zoë's 家")


def run(home, *command, env=None):
    """A command in the scratch home, with the pinned `claude` on PATH and no network."""
    env = {"TZ": "UTC", **OFFLINE_PIP, **(env or {})}
    return rig.run({}, env=env, program=command, root=home.root, timeout=300)


def succeeds(home, *command):
    done = run(home, *command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_guarded(home, server=True):
    home.limit(session_usd=1)
    main = [costing(0.4, rig.tool(f"{TOOL}balance")), *runaway(0.4)]
    env = {"MCP_COST_PYTHON": ""}
    guarded = home.claude({"main": main}, plugin_dir=None, env=env, server=server)
    assert served_usd(guarded) == 0.8
    if server:
        session = tool_result(guarded.requests[1])["limits"]["session_usd"]
        assert (session["limit"], session["used"], session["remaining"]) == (1, 0.4, 0.6)


def install_package(home, requirement):
    """A fresh environment that borrows only the dependencies from the tests' own."""
    venv = home.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    succeeds(home, *pip, "install", "--no-deps", requirement)
    site = next(venv.glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return venv / "bin/mcp-cost"


def test_the_repository_is_a_valid_plugin_and_marketplace(home):
    for manifest in ("plugin.json", "marketplace.json"):
        said = succeeds(home, "claude", "plugin", "validate", REPO / ".claude-plugin" / manifest)
        assert "Validation passed" in said


def test_install_from_a_wheel_is_repeatable_and_uninstall_keeps_the_ledger(home):
    succeeds(home, sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", REPO)
    command = install_package(home, next((home.project / "dist").iterdir()))
    before = run(home, command, "doctor")
    assert (before.returncode, "FAILURE" in before.stdout) == (1, False)
    assert re.search(r"NEXT .*venv/bin'/mcp-cost install`", before.stdout)
    job = run(home, command, "run", "--usd", "1", "claude", "-p", "go")
    assert (job.returncode, job.stderr) == (0, "")
    assert "$100 a session" in succeeds(home, command, "install")
    succeeds(home, "claude", "plugin", "disable", "mcp-cost")
    succeeds(home, command, "install")
    assert_guarded(home)
    assert "the relay" in succeeds(home, command, "doctor")

    for _ in range(2):
        succeeds(home, command, "uninstall")
    assert "mcp-cost" not in (home.claude_dir / "settings.json").read_text()
    assert run(home, command, "doctor").returncode == 1
    assert served_usd(home.claude({"main": runaway(0.4, 4)}, plugin_dir=None)) == 1.6
    assert home.ledger_usd() == pytest.approx(0.8, abs=0.01)


@pytest.mark.thorough
def test_install_from_a_git_url_and_the_hooks_outlive_its_environment(home):
    command = install_package(home, f"git+{REPO.as_uri()}")
    succeeds(home, command, "install")
    assert_guarded(home)
    (home.root / "venv").rename(home.root / "gone")
    assert_guarded(home, server=False)


@pytest.mark.slow
@pytest.mark.thorough
def test_from_the_marketplace_the_server_builds_and_repairs_its_own_environment(home):
    clone = home.root / "clone"
    subprocess.run(["git", "clone", "--quiet", REPO, clone], check=True)
    succeeds(home, "claude", "plugin", "marketplace", "add", clone)
    succeeds(home, "claude", "plugin", "install", "mcp-cost@mcp-cost")
    (clone / "hooks/python").write_text(f"{BARE_PYTHON}\n")  # As on macOS, the default is 3.9.
    broken = home.state / "venv-broken"
    broken.mkdir(parents=True)
    assert "mcp-cost, version" in succeeds(home, "sh", clone / "hooks/run.sh", "cli", "--version")
    (built,) = (path.parent for path in home.state.glob("venv-*/complete"))
    next(built.glob("lib/*/site-packages/mcp")).rename(broken / "mcp")
    succeeds(home, "sh", clone / "hooks/run.sh", "cli", "--version")
    assert_guarded(home)


def commands_in(page):
    return re.findall(r"(?s)```sh\n(.*?)```", (REPO / page).read_text())


@pytest.mark.slow
@pytest.mark.thorough
def test_the_commands_of_the_readme_and_the_guide_work_in_an_empty_home(home):
    install, test, every_day, marketplace, uninstall = commands_in("README.md")
    guides_install, *paths = commands_in("docs/guide.md")
    assert guides_install.startswith(install)
    assert test.strip() in (REPO / ".ci/run").read_text()
    clone = home.root / "clone"
    subprocess.run(["git", "clone", "--quiet", REPO, clone], check=True)

    def typed(block):
        place = f'cd {shlex.quote(str(clone))}; PATH="$HOME/.local/bin:$PATH"'
        return succeeds(home, "sh", "-ec", f"{place}\n{block}")

    assert "$100 a session" in typed(install)
    assert_guarded(home)
    assert "$0.80" in typed(every_day)
    assert "All is well." in typed(guides_install.removeprefix(install))
    assert "month_usd is now 300" in typed("".join(paths))
    assert json.loads((clone / "cost.json").read_text())["guarded"]
    typed(uninstall)
    assert "mcp-cost" not in typed("claude plugin list; claude plugin marketplace list")
    typed(marketplace)
    assert_guarded(home, server=False)


def test_without_claude_code_install_says_how_to_get_it(home):
    done = home.cli("install", env={"PATH": str(home.root)})
    assert (done.returncode, "npm install -g @anthropic-ai/claude-code" in done.stderr) == (2, True)
