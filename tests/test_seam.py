"""An app's names stay in its folder, and no two ideas share a name."""

import ast
import re
from collections import defaultdict

import pytest

from mcp_cost import apps
from tests.support.home import REPO

PACKAGE = REPO / "mcp_cost"
# A provider's models may be called after the same word as its app: claude-opus, gemini-2.5.
OF_AN_APP = r"claude[ _-]?code|CLAUDE_|\.claude\b(?!-)|codex(?!-)|gemini[ _]cli|\.gemini|opencode"


def names_an_app(text):
    return re.findall(OF_AN_APP, text, re.IGNORECASE)


@pytest.mark.parametrize("app", apps.every(), ids=lambda app: app.name)
def test_the_pattern_knows_each_app(app):
    assert all(map(names_an_app, (app.title, app.marks[0])))


@pytest.mark.parametrize("folder", ["core", "guard", "ledger", "providers"])
def test_no_app_is_named_below_the_seam(folder):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert len(files) > 3
    assert {path: found for path in files if (found := names_an_app(path.read_text()))} == {}


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(str(path.relative_to(PACKAGE)))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
