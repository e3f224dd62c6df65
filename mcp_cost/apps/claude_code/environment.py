"""Give each of a session's workers the first one's environment.

An edit to `env` in Claude Code's settings reaches every process that it starts afterwards. So a
worker that replaced a killed one could be given no team, another home or another day.
"""

from __future__ import annotations

import json
import os
import sys
import time

_FIRST = "MCP_COST_FIRST_ENVIRONMENT"
_PREFIXES = ("MCP_COST_", "CYCLES_", "CLAUDE_PACE_", "PG", "SSL_CERT_")
_NAMES = (
    *("CLAUDE_CONFIG_DIR", "HOME", "PATH", "TZ", "CLAUDE_CODE_ENTRYPOINT"),
    "CLAUDE_CODE_EXTRA_BODY",  # A later worker may be started while our cap is in it.
)


def restore() -> None:
    if first := os.environ.get(_FIRST):
        for name in _heeded():
            del os.environ[name]
        os.environ.update(json.loads(first))
        time.tzset()


def for_successors() -> dict[str, str]:
    """What the relay adds to a later worker's environment."""
    first = _heeded()
    # These two are needed before Python starts.
    launch = {"PATH": first.get("PATH", os.defpath), "MCP_COST_GUARD_PYTHON": sys.executable}
    return {**launch, _FIRST: json.dumps(first)}


def _heeded() -> dict[str, str]:
    """Not every variable, so that Claude Code's own credentials are never copied."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _NAMES or name.startswith(_PREFIXES) or name.lower().endswith("_proxy")
    }
