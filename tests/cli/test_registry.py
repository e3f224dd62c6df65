"""`server.json`, the entry for the MCP registry."""

import json
import re
import tomllib

from mcp_cost import __version__
from mcp_cost.cli.app import COMMANDS
from tests.support.home import REPO


def test_the_entry_starts_this_release_and_keeps_to_the_schemas_limits():
    entry = json.loads((REPO / "server.json").read_text())
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    (package,) = entry["packages"]
    assert entry["version"] == package["version"] == __version__
    assert package["identifier"] == project["name"] in project["scripts"]
    assert package["packageArguments"][0]["value"] in COMMANDS
    assert re.fullmatch(r"[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+", entry["name"])
    assert max(len(entry["description"]), len(entry["title"])) <= 100
