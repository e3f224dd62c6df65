import os
import pwd
import shutil
import sys
import time

import pytest

from tests.support.home import REPO, Home

_REAL_HOME = pwd.getpwuid(os.getuid()).pw_dir
_OFF_LIMITS = tuple(
    os.path.join(_REAL_HOME, name)
    for name in (".claude/", ".claude.json", ".local/share/mcp-cost", ".local/bin/mcp-cost")
)
# What a process started by a test would leave behind, had it used the real home.
_TRACES = [
    os.path.join(_REAL_HOME, name)
    for name in (".claude/mcp-cost", ".claude/mcp-cost-plugin", ".local/share/mcp-cost")
]
_OURS = (os.path.dirname(os.path.dirname(os.path.abspath(__file__))), sys.prefix)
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
        if name.startswith(("CLAUDE", "MCP_COST", "CYCLES", "ANTHROPIC", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    before = [os.path.exists(path) for path in _TRACES]
    _touched.clear()
    yield
    assert not _touched
    assert [os.path.exists(path) for path in _TRACES] == before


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


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
