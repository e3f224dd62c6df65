"""The two ways in which Claude Code reaches the guard, and what each can do."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost import processes
from mcp_cost.apps.claude_code import APP, contract
from mcp_cost.apps.source import AppSource
from mcp_cost.core import payers
from mcp_cost.core.events import Abilities

# The relay allows an event 6 seconds, but has two events before each request to wait in.
RELAY_PATIENCE_S = 4.0
_WITH_A_PERSON = ("cli", "claude-vscode", "claude-desktop", "claude-desktop-3p")
_BILLED = (
    *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK"),
    *("CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
SHORTER = (
    "To go on, start Claude Code with a lower CLAUDE_CODE_MAX_OUTPUT_TOKENS, such as 16000; or "
    "have your administrator install mcp-cost as a managed plugin, which may shorten answers."
)


def relay(env: Mapping[str, str], pid: int, *, scans: bool = True) -> AppSource:
    """Each event says whether it `shortens`, as an organisation's policy can forbid that."""
    can = _in_any_case(env)
    can.gates = can.remembers = can.holds = can.asks = can.measures = can.draws = True
    can.shortens = can.shares_cap = True
    can.patience_s = RELAY_PATIENCE_S
    return _source("relay", can, env, pid, scans)


def hooks(env: Mapping[str, str], pid: int, *, scans: bool = True) -> AppSource:
    """Under an organisation's policy, a few of them run beside the relay, and stand in for it."""
    can, relay_pid = _in_any_case(env), env.get("MCP_COST_RELAY_PID", "")
    is_own = env.get("MCP_COST_RELAY", "none") == env.get("CLAUDE_CODE_SESSION_ID")
    if is_own and relay_pid.isdigit() and processes.lineage(int(relay_pid)):
        can.gates, can.shorter = True, SHORTER
    return _source("relay" if can.gates else "hooks", can, env, pid, scans)


def _source(way: str, can: Abilities, env: Mapping[str, str], pid: int, scans: bool) -> AppSource:
    source = AppSource(APP.name, way, can, pid, scans=scans)
    source.endpoint = contract.endpoint(env)
    return source


def _in_any_case(env: Mapping[str, str]) -> Abilities:
    can = Abilities(attended=is_attended(env), slash=True, resumes_with="SendMessage")
    # A person may have declined the key that is in their environment. A program always uses it.
    if any(map(env.get, _BILLED)) or (env.get("ANTHROPIC_API_KEY") and not can.attended):
        can.login = payers.API
    elif env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        can.login = payers.PLAN
    return can


def is_attended(env: Mapping[str, str]) -> bool:
    return env.get("CLAUDE_CODE_ENTRYPOINT", "cli") in _WITH_A_PERSON
