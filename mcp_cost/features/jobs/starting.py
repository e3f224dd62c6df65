"""What makes every Claude Code that a command starts load the guard and share one cap."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Mapping

from mcp_cost import processes
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.core.limits import LIMITS
from mcp_cost.errors import UserError
from mcp_cost.features.jobs import plugin
from mcp_cost.guard import pinning
from mcp_cost.ledger import gauges
from mcp_cost.ledger.view import View
from mcp_cost.paths import Paths

SERVER_WAIT_MS = 30_000


def begin(view: View, cap: int) -> Job:
    return Job(view.now_ms, secrets.randbelow(10**9), cap + _spent_by_parent(view))


def _spent_by_parent(view: View) -> int:
    """A job started from a session stays in that session's budget, so its cap comes on top."""
    elders = pinning.elders(view.db, view.env, processes.lineage(os.getppid()), view.now_ms)
    if not elders:
        return 0
    parent = View(view.db, view.paths, view.env, view.prices, elders[0], view.now_ms)
    return gauges.recorded(parent, "", LIMITS["session_usd"], 0, None)


def environment(job: Job, paths: Paths, env: Mapping[str, str], *, tools: bool) -> dict[str, str]:
    """A plugin named in CLAUDE_CODE_PLUGIN_DIRS takes the place of an installed one of its name."""
    if os.pathsep in paths.home:
        raise UserError(f"Claude Code cannot load a plugin from {paths.home}. Set MCP_COST_HOME.")
    folders = [str(plugin.folder(paths, tools=tools)), env.get("CLAUDE_CODE_PLUGIN_DIRS")]
    return {
        **({"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(SERVER_WAIT_MS)} if tools else {}),
        **env,
        VARIABLE: job.id,
        "CLAUDE_CODE_PLUGIN_DIRS": os.pathsep.join(filter(None, folders)),
        "MCP_COST_HOME": paths.home,  # The command may give Claude Code another config folder.
        "MCP_COST_PYTHON": sys.executable,
    }
