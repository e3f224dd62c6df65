"""The running sessions: where each stands, how fast it spends, and how long it can go on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.controls import status
from mcp_cost.controls.sessions import is_running, recent_states, view_of
from mcp_cost.core.limits import (
    FAMILY,
    LIMITS,
    MACHINE,
)
from mcp_cost.core.periods import WINDOW_MS
from mcp_cost.core.standing import Gauge
from mcp_cost.core.windows import pace_now
from mcp_cost.guard import asking, facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars
from mcp_cost.paths import Paths

RATE = "rate_usd_per_min"


class Running(NamedTuple):
    view: View
    gauges: dict[str, Gauge]
    pace: str
    runway: tuple[int, str] | None  # Milliseconds at this rate until a limit, and which.

    @property
    def state(self) -> str:
        """`stopped`, or the guard's mode."""
        return "stopped" if self.view.stop else self.view.mode

    def to_json(self) -> dict[str, Any]:
        state = self.view.state
        return {
            "session": state.session,
            "project": state.project,
            "nested_in": state.root if state.nested else None,
            "state": self.state,
            "usd": dollars(self.gauges["session_usd"].used),
            RATE: LIMITS[RATE].from_units(self.gauges[RATE].used),
            "pace": self.pace,
            "seconds_left": self.runway[0] // 1000 if self.runway else None,
            "first_limit": self.runway[1] if self.runway else None,
            "limits": status.describe(self.view)["limits"],
        }


def running(db: Db, paths: Paths, env: Mapping[str, str], now_ms: int) -> list[Running]:
    states = sorted(filter(is_running, recent_states(db)), key=lambda s: (s.project, s.root))
    views = [view_of(db, paths, env, now_ms, state.session, "") for state in states]
    measured = []
    for view in views:
        asking.take_up(view)
        measured.append({gauge.key: gauge for gauge in facts.measure(view, every=True)})
    # By root, because a nested run's rate is its parent's.
    burns = {v.state.root: (v.state.project, m[RATE].used) for v, m in zip(views, measured)}
    return [
        Running(
            view, own, pace_now(listeners.windows(view)), _runway(view, own, list(burns.values()))
        )
        for view, own in zip(views, measured)
    ]


def _runway(
    view: View, measured: dict[str, Gauge], burns: list[tuple[str, int]]
) -> tuple[int, str] | None:
    """Calendar limits are shared, so every session's spending runs them down."""
    ends = []
    for key, gauge in measured.items():
        if gauge.remaining is None or not gauge.row.is_total:
            continue
        burn = measured[RATE].used
        if gauge.row.scope != FAMILY:
            shared = gauge.row.scope == MACHINE
            burn = sum(cost for project, cost in burns if shared or project == view.state.project)
        if burn:
            left_ms = gauge.remaining * WINDOW_MS // burn
            if not gauge.resets_ms or view.now_ms + left_ms < gauge.resets_ms:
                ends.append((left_ms, key))
    return min(ends, default=None)
