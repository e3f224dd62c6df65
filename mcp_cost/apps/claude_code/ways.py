"""The two ways in which Claude Code reaches the guard, and what each can do."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost.apps.claude_code import APP
from mcp_cost.apps.source import AppSource
from mcp_cost.core.events import Abilities

# The relay allows an event 6 seconds, but has two events before each request to wait in.
RELAY_PATIENCE_S = 4.0
_WITH_A_PERSON = ("cli", "claude-vscode", "claude-desktop")


def relay(env: Mapping[str, str], pid: int, *, scans: bool = True) -> AppSource:
    can = Abilities(gates=True, remembers=True, draws=True, patience_s=RELAY_PATIENCE_S)
    can.attended = is_attended(env)
    return AppSource(APP.name, "relay", can, pid, scans=scans)


def hooks(env: Mapping[str, str], pid: int, *, scans: bool = True) -> AppSource:
    return AppSource(APP.name, "hooks", Abilities(attended=is_attended(env)), pid, scans=scans)


def is_attended(env: Mapping[str, str]) -> bool:
    return env.get("CLAUDE_CODE_ENTRYPOINT", "cli") in _WITH_A_PERSON
