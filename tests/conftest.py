import gc
import json
import os
import pwd
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcp_cost.cli.app import cli
from mcp_cost.features.team import background
from mcp_cost.ledger import db as store
from tests.support import cycles, postgres, released
from tests.support.home import REPO, Home
from tests.support.team import Sending

_REAL_HOME = pwd.getpwuid(os.getuid()).pw_dir
_OFF_LIMITS = tuple(
    os.path.join(_REAL_HOME, name)
    for name in (
        *(".claude/", ".claude.json", ".local/share/mcp-cost", ".local/bin/mcp-cost"),
        *(".codex/", ".gemini/", ".local/share/opencode/", ".config/opencode/"),
    )
)
# What a process started by a test would leave behind, had it used the real home.
_TRACES = [
    os.path.join(_REAL_HOME, name)
    for name in (".claude/mcp-cost", ".claude/mcp-cost-plugin", ".local/share/mcp-cost")
]
_OURS = (os.path.dirname(os.path.dirname(os.path.abspath(__file__))), sys.prefix)
_APPS = ("CLAUDE", "CODEX", "GEMINI", "OPENCODE")
_touched = []


def _watch(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"):
        path = arguments[0]
        path = os.fsdecode(path) + "/" if isinstance(path, (str, bytes, os.PathLike)) else ""
        if path.startswith(_OFF_LIMITS) and not path.startswith(_OURS):
            _touched.append(path)
            raise PermissionError(f"a test reached for the real home: {path}")


sys.addaudithook(_watch)


@pytest.fixture(autouse=True)
def _never_the_real_home(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith((*_APPS, "MCP_COST", "CYCLES", "ANTHROPIC", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    before = [os.path.exists(path) for path in _TRACES]
    _touched.clear()
    yield
    assert not _touched
    assert [os.path.exists(path) for path in _TRACES] == before


@pytest.fixture(scope="session", autouse=True)
def _new_ledgers_are_copies():
    """Running every migration for each test would take a fifth of the time. Upgrades still do."""
    migrate, empty = store._migrate, store.in_memory()

    def copy_or_migrate(db):
        try:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("PRAGMA synchronous = OFF")
                empty.backup(db)
        except sqlite3.Error:  # Another thread's, or a fault that a test has set up.
            pass
        if store._format(db) < store.VERSION:
            migrate(db)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_migrate", copy_or_migrate)
        gc.freeze()  # Or each collection walks through every module and test.
        yield


@pytest.fixture
def tmp_path(tmp_path_factory, request):
    """pytest's own lists every earlier test's folder to number the next."""
    prefix = "".join(filter(str.isalnum, request.node.name))[4:24]
    return Path(tempfile.mkdtemp(prefix=prefix, dir=tmp_path_factory.getbasetemp()))


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def plugin(home):
    """A copy that a test may break."""
    copy = home.root / "plugin"
    for name in (".claude-plugin", "hooks", "mcp_cost", "skills"):
        shutil.copytree(REPO / name, copy / name, ignore=shutil.ignore_patterns("types"))
    return copy


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The plugin's folder as it was first released."""
    return released.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def database():
    # A crash here ends processes, not the machine, so nothing is lost without fsync.
    with postgres.Server("fsync=off") as server:
        server.admit("ana", "ben")
        yield server


@pytest.fixture
def fake():
    with cycles.Fake() as server:
        yield server
    if cycles.SPEC.exists():
        assert cycles.violations(server.exchanges) == []


@pytest.fixture
def sending(monkeypatch):
    monkeypatch.setattr(background, "start", started := Sending())
    with started.open:
        yield started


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


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="leave out what is marked `thorough`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
    if config.getoption("--brief"):
        left_out = {item for item in items if _is_thorough(item, items)}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def _is_thorough(item, items):
    if not (mark := item.get_closest_marker("thorough")):
        return False
    if first := mark.kwargs.get("first"):
        return item not in [other for other in items if other.function is item.function][:first]
    kept = {f"{item.originalname}[{case}]" for case in mark.kwargs.get("but", ())}
    if unknown := kept - {other.name for other in items}:
        raise pytest.UsageError(f"`thorough` names a case that does not exist: {unknown}")
    return item.name not in kept
