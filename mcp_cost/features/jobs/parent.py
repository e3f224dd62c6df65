"""The Claude Code session that a job was started from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing

from mcp_cost import processes
from mcp_cost.apps import prices as app_prices
from mcp_cost.core.limits import LIMITS
from mcp_cost.guard import facts, starting
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import connect
from mcp_cost.paths import Paths


def spent_by_parent(env: Mapping[str, str], now_ms: int) -> int:
    paths = Paths(starting.with_parent_home(env, now_ms))
    with closing(connect(paths.ledger, now_ms)) as db:
        elders = starting.elders(db, env, processes.lineage(os.getppid()), now_ms)
        if not elders:
            return 0
        view = View(db, paths, env, app_prices.load(paths, elders[0].settings), elders[0], now_ms)
        return facts.recorded(view, "", LIMITS["session_usd"], 0, None)
