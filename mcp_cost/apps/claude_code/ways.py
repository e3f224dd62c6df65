"""The two ways in which Claude Code reaches the guard, and what each can do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from mcp_cost.core.events import Abilities

# The relay allows an event 6 seconds, but has two events before each request to wait in.
RELAY_PATIENCE_S = 4.0
_WITH_A_PERSON = ("cli", "claude-vscode", "claude-desktop")


class Way(NamedTuple):
    name: str
    can: Abilities


def relay(env: Mapping[str, str]) -> Way:
    """Each event says whether it `steers`. The first release's relay does not."""
    can = Abilities(gates=True, remembers=True, draws=True, patience_s=RELAY_PATIENCE_S)
    can.attended = is_attended(env)
    return Way("relay", can)


def hooks(env: Mapping[str, str]) -> Way:
    return Way("hooks", Abilities(attended=is_attended(env), patience_s=8.0))


def is_attended(env: Mapping[str, str]) -> bool:
    return env.get("CLAUDE_CODE_ENTRYPOINT", "cli") in _WITH_A_PERSON
