"""Which folders' transcripts are counted, and whether the ledger is on a disk that suits it."""

from __future__ import annotations

import re

from mcp_cost.config.keys import LOCKED, Key
from mcp_cost.errors import UserError
from mcp_cost.manifest import Feature


def _check_folders(patterns: list[str]) -> None:
    for pattern in patterns:
        # Commands run from any folder, so a relative path would mean another place each time.
        if not re.match(r"(/|~$|~[/\\]|[A-Za-z]:[/\\]|\\\\)[^\0]*$", pattern):
            raise UserError(f"{pattern[:60]!r} is not a full path. Start it with / or ~/.")


FEATURE = Feature(
    keys=[
        Key(
            "history_folders",
            [],
            LOCKED,
            {"type": ["array"], "items": {"type": ["string"]}},
            "More Claude Code config folders whose transcripts are counted; ~ and globs work.",
            _check_folders,
        )
    ],
    listener="listener:LISTENER",
    offers={"diagnose": "listener:diagnose"},
)
