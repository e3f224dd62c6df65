"""The docs' examples are true. The README's commands are run in tests/e2e/test_install.py."""

import json
import re

import pytest

from mcp_cost.cli.app import COMMANDS
from mcp_cost.config import document
from mcp_cost.config.known import KEYS
from tests.support.home import REPO
from tests.support.relay import Relay

PAGES = [REPO / "README.md", REPO / "CONTRIBUTING.md", *sorted(REPO.glob("docs/*.md"))]
ALL_TEXT = "\n".join(page.read_text() for page in PAGES)
# Examples of other programs' files: Claude Code's managed settings, and a monitor's state.
NOT_OURS = ("enabledPlugins", "updated_at")
CONFIGS = [
    block
    for block in re.findall(r"(?s)```json\n(.*?)```", ALL_TEXT)
    if not any(key in block for key in NOT_OURS)
]


@pytest.mark.parametrize("block", CONFIGS, ids=range(len(CONFIGS)))
def test_every_config_example_loads_with_no_problem(block):
    values, problems = document.validate("example", json.loads(block), block)
    assert (bool(values), problems) == (True, [])


def test_the_stop_message_is_the_real_one(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    relay.spend_until_stopped(0.4)
    assert f"```text\n{relay.stop}\n```" in (REPO / "docs/limits.md").read_text()


def test_the_dialog_is_the_real_one(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    relay.ask().end(0.4)
    relay.ask().end(0.4)
    asked = relay.ask().reply["ask"]
    options = "\n  ".join(f"{n}. {option}" for n, option in enumerate(asked["options"], 1))
    assert f"{asked['text']}\n❯ {options}" in (REPO / "README.md").read_text()


def undocumented(keys):
    """A key counts only in full and in backquotes. Limits and their ceilings share a name."""
    names = [re.sub(r"^(limits|ceilings)\.", "", key) for key in keys]
    return [name for name in names if f"`{name}`" not in ALL_TEXT]


def test_every_key_is_documented():
    assert undocumented([*KEYS, "pace.mode", "limits.hour_usd"]) == ["pace.mode", "hour_usd"]


def test_every_command_is_documented():
    assert [
        name for name in COMMANDS if not re.search(rf"(`|mcp-cost ){name}[` \n]", ALL_TEXT)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_between_pages_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
