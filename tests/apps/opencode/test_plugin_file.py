"""Installing into OpenCode, what `doctor` finds, and a job's config."""

import json
from pathlib import Path

from mcp_cost import apps
from mcp_cost.apps.setup import Launch
from tests.support.home import REPO

APP = apps.named("opencode")


def test_it_adds_one_file_which_doctor_checks_and_uninstall_removes(home):
    Path(home.paths.installed_plugin).symlink_to(REPO)
    env, view = {**home.env, "XDG_CONFIG_HOME": str(home.root / "xdg")}, home.view(0)
    for _ in range(2):
        APP.setup(env).install(home.paths.installed_plugin)
    (added,) = (path for path in (home.root / "xdg").rglob("*") if path.is_file())
    assert [one.level for one in APP.setup(env).findings(view)] == ["ok"]
    assert "OPENCODE_PURE" in next(APP.setup({**env, "OPENCODE_PURE": "1"}).findings(view)).text
    added.write_text("")
    assert "install --app opencode" in next(APP.setup(env).findings(view)).text
    APP.setup(env).uninstall()
    assert not added.exists()


def test_a_job_keeps_the_users_inline_config_and_cannot_be_pure(home):
    env = {**home.env, "OPENCODE_CONFIG_CONTENT": '{"plugin": ["theirs"], /* mine */ "a": 1,}'}
    launch = Launch(["make"], env, "/a b", False)
    config = json.loads(APP.setup(env).for_job(launch).env["OPENCODE_CONFIG_CONTENT"])
    assert config == {"plugin": ["theirs", "file:///a%20b/hooks/opencode.js"], "a": 1}
    assert "--proxy" in APP.setup(env).for_job(launch._replace(command=["opencode", "--pure"]))
