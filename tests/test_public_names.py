"""A program written against a release keeps working."""

from tests.support import public_names
from tests.support.home import DATA

# Nobody could type these: two positional arguments' names in the code, and a hidden command.
NEVER_PUBLIC = {"mcp-cost replay more", "mcp-cost team report name", "mcp-cost team courier"}


def test_every_released_command_flag_field_key_and_tool_is_still_there(home, monkeypatch):
    monkeypatch.chdir(home.project)
    released = set((DATA / "public-names-1.txt").read_text().splitlines())
    assert len(released) > 500
    assert sorted(released - NEVER_PUBLIC - public_names.of(home)) == []
