"""Installing into Gemini CLI, what `doctor` finds, and a job's home."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from mcp_cost import apps
from mcp_cost.apps.setup import Launch
from tests.support.home import REPO

PROJECTS = "../../project/.gemini/settings.json"
SETTINGS = '// Mine.\n{"ui": {"theme": "Dracula"} /* for now */}\n'


@pytest.fixture
def folder(home):
    (found := home.root / "home/.gemini").mkdir()
    (found / "settings.json").write_text(SETTINGS)
    return found


@pytest.fixture
def setup(home, folder):
    Path(home.paths.installed_plugin).symlink_to(REPO)
    found = apps.named("gemini").setup(home.env)
    found.install(home.paths.installed_plugin)
    return found


def test_it_is_safe_to_repeat_and_to_undo(home, folder, setup):
    assert setup.install(home.paths.installed_plugin) == []
    assert [finding.level for finding in setup.findings(home.view(0))] == ["ok"]
    setup.uninstall()
    setup.uninstall()
    assert not setup.is_installed()
    assert [path.read_text() for path in folder.rglob("*") if path.is_file()] == [SETTINGS]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("settings.json", '\ufeff{"hooksConfig": {"enabled": false}} // off', "enabled is false"),
        (PROJECTS, '{"hooksConfig": {"disabled": ["mcp-cost"]}}', "names"),
        ("settings.json", '{"security": {"allowedExtensions": ["x"]}}', "allowedExtensions"),
        ("extensions/extension-enablement.json", '{"mcp-cost": {"overrides": ["!/*"]}}', "enable"),
        ("extensions/mcp-cost/hooks/hooks.json", "{}", "install --app gemini"),
    ],
)  # fmt: skip
def test_doctor_names_what_keeps_the_hooks_from_running(home, folder, setup, name, text, cause):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (finding,) = setup.findings(home.view(0))
    assert (finding.level, cause in finding.text) == ("failure", True)


def run_hook(folder, event, given):
    hooks = json.loads((folder / "extensions/mcp-cost/hooks/hooks.json").read_text())["hooks"]
    line = ["bash", "-c", hooks[event][0]["hooks"][0]["command"]]
    return subprocess.run(line, input=given, capture_output=True, text=True, check=True).stdout


def test_only_a_streams_last_chunk_is_passed_on_and_a_lost_folder_stops_work(home, folder, setup):
    plugin = home.root / "it's $here"
    setup.install(str(plugin))
    assert json.loads(run_hook(folder, "BeforeModel", "{}"))["continue"] is False
    (plugin / "hooks").mkdir(parents=True)
    (plugin / "hooks/run.sh").write_text("cat")
    last = json.dumps({"finishReason": "STOP"})
    assert run_hook(folder, "AfterModel", last) == last
    assert run_hook(folder, "AfterModel", json.dumps({"text": last})) == ""
    assert (folder / f"extensions/mcp-cost/streaming-{os.getpid()}").exists()


def test_a_job_keeps_the_users_settings_extensions_and_history(home, folder):
    (folder / "extensions/theirs").mkdir(parents=True)
    setup, launch = (
        apps.named("gemini").setup(home.env),
        Launch(["make"], home.env, str(REPO), False),
    )
    setup.for_job(launch)
    own = Path(setup.for_job(launch).env["GEMINI_CLI_HOME"], ".gemini")
    assert (own / "settings.json").read_text() == SETTINGS
    assert (own / "tmp").resolve() == folder / "tmp"
    assert sorted(path.name for path in own.glob("extensions/*")) == ["mcp-cost", "theirs"]
    assert not setup.is_installed()
    assert "-e mcp-cost" in setup.for_job(launch._replace(command=["gemini", "-e", "none"]))
