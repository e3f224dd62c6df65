"""`save --apply` and `--undo`, and who may switch the options on."""

import base64
import json
from pathlib import Path

import pytest

from mcp_cost.config import layers
from mcp_cost.errors import UserError
from mcp_cost.paths import project_config
from tests.support import paused

URL = "postgresql://ana:hunter2@db.example.invalid/costs"
FILES = {
    "none": None,
    "odd layout": b'{ "limits":{"day_usd" :40.50},\r\n\t"save":{"cache":false}}',
    "byte order mark": b'\xef\xbb\xbf{"mode": "observe"}',
    "utf-16": '{"mode": "observe"}'.encode("utf-16"),
    "a secret": json.dumps({"team": {"url": URL}}, indent=7).encode(),
}


@pytest.fixture
def config(home):
    """The config file of a user for whom both options would save."""
    paused.write(home, [(0, 30_000), *paused.with_pauses(400, pauses=15, context=250_000)])
    home.state.mkdir()
    return home.state / "config.json"


def options(home):
    settings = layers.load(home.paths, home.env, str(home.project))
    return settings["save.cache"], settings["save.compact_at"]


def test_the_replay_alone_changes_nothing(home, command, config):
    assert "save --apply" in command("save")
    assert (config.exists(), options(home)) == (False, (False, None))


@pytest.mark.parametrize(
    ("typed", "code", "on"), [("y\n", 0, True), ("\n", 0, False), ("", 2, False)]
)
def test_apply_shows_the_changes_and_asks(home, config, typed, code, on):
    done = home.cli("save", "--apply", input=typed)
    assert "save.cache: false -> true\n  save.compact_at: off -> 200000" in done.stdout
    assert (done.returncode, config.exists()) == (code, on)
    assert options(home) == ((True, 200_000) if on else (False, None))


@pytest.mark.parametrize("before", FILES.values(), ids=FILES)
def test_undo_puts_back_the_same_bytes(home, command, config, before):
    if before:
        config.write_bytes(before)
    command("save", "--apply", "--yes", "--compact-at", "off")
    assert options(home) == (True, None)
    command("save", "--apply", "--yes", "--compact-at", "150k")
    assert options(home) == (True, 150_000)
    assert command("save", "--undo", "--json") == {"undone": True}
    assert (config.read_bytes() if config.exists() else None) == before
    assert command("save", "--undo", "--json") == {"undone": False}


def test_the_backup_holds_no_secret(home, command, config):
    config.write_bytes(FILES["a secret"])
    command("save", "--apply", "--yes")
    saved = json.loads((home.state / "before-save.json").read_text())["file"]
    assert b"team" in base64.b64decode(saved)
    assert b"hunter2" not in base64.b64decode(saved)


def test_undo_keeps_other_changes_made_since(home, command, config):
    home.configure(save={"compact_at": 500_000})
    command("save", "--apply", "--yes", "--compact-at", "200k")
    command("limit", "day_usd", "7")
    command("save", "--undo")
    assert json.loads(config.read_text()) == {
        "save": {"compact_at": 500_000},
        "limits": {"day_usd": 7},
    }


def test_nothing_is_applied_that_would_lose_money(home, command):
    paused.write(home, [(0, 30_000), *[(5, 8000)] * 22])
    assert "No option would have saved money" in command("save", "--apply", "--yes")
    assert options(home) == (False, None)


def test_a_broken_config_is_left_as_it_is(home, command, config):
    config.write_text('{"mode": "observe",}')
    with pytest.raises(UserError, match="trailing comma"):
        command("save", "--apply", "--yes")
    assert config.read_text() == '{"mode": "observe",}'
    assert command("save", "--undo", "--json") == {"undone": False}


@pytest.mark.parametrize(
    "words", ["save --apply --yes", "limit save.cache on", "limit save.compact_at 100k"]
)
def test_the_model_cannot_switch_an_option_on(home, command, config, words):
    with pytest.raises(UserError, match="Only the user"):
        command(*words.split(), CLAUDECODE="1")
    assert options(home) == (False, None)
    assert not (home.state / "before-save.json").exists()


def test_a_project_can_switch_refreshes_off_but_nothing_on(home):
    project = Path(project_config(str(home.project)))
    project.parent.mkdir(exist_ok=True)
    project.write_text('{"save": {"cache": true, "compact_at": 100000}}')
    assert options(home) == (False, None)
    home.configure(save={"cache": True})
    project.write_text('{"save": {"cache": false}}')
    assert options(home) == (False, None)


@pytest.mark.parametrize("point", ["5000", "2m", "soon"])
def test_a_point_that_claude_code_cannot_take_is_refused(command, point):
    with pytest.raises(UserError, match=r"67,000 to 967,000|not an amount"):
        command("save", "--compact-at", point)
