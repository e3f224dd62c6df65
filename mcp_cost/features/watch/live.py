"""The running sessions: what each is doing, where it stands, and how long it can go on."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.controls import orders, sessions, status
from mcp_cost.core.limits import FAMILY, LIMITS, MACHINE
from mcp_cost.core.periods import WINDOW_MS
from mcp_cost.core.standing import Gauge
from mcp_cost.core.windows import Window, pace_now
from mcp_cost.guard import asking, facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import folders
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars
from mcp_cost.paths import Paths
from mcp_cost.text import printable

RATE = "rate_usd_per_min"
# In the order shown: those that need a person come first.
ASKING, STOPPED, WAITING, WORKING, IDLE = ACTIVITIES = (
    "asking",
    "stopped",
    "waiting",
    "working",
    "idle",
)
# No event says that a tool call was interrupted, so a loop that is silent this long is idle.
_SILENT_MS = 15 * clock.MINUTE_MS
_NAMES_KEPT_MS = 15_000


class LiveSession(NamedTuple):
    view: View
    activity: str
    title: str
    branch: str
    gauges: dict[str, Gauge]
    windows: list[Window]
    runway: tuple[int, str] | None = None  # Milliseconds at this rate until a limit, and which.

    @property
    def agents(self) -> int:
        return (
            0 if self.activity == STOPPED else len(self.view.state.step.at_work(self.view.now_ms))
        )

    @property
    def keys(self) -> tuple[str, ...]:
        """The limits that are in its way."""
        queue = self.view.state.queue
        why = {ASKING: queue.question, STOPPED: self.view.stop, WAITING: queue.wait}.get(
            self.activity
        )
        return tuple(why.keys) if why else ()

    @property
    def until_ms(self) -> int | None:
        wait = self.view.state.queue.wait
        return wait.until_ms if wait and self.activity == WAITING else None

    def to_json(self) -> dict[str, Any]:
        state, standing = self.view.state, status.describe(self.view)
        return {
            "session": state.session,
            "app": state.app,
            "title": self.title,
            "project": state.project,
            "branch": self.branch or None,
            "nested_in": state.root if state.nested else None,
            "activity": self.activity,
            "reason": reason(self.view, self.activity) or None,
            "until": clock.iso(self.until_ms) if self.until_ms else None,
            "agents": self.agents,
            "state": STOPPED if self.view.stop else self.view.mode,
            "usd": dollars(self.gauges["session_usd"].used),
            RATE: LIMITS[RATE].from_units(self.gauges[RATE].used),
            "pace": pace_now(self.windows),
            "seconds_left": self.runway[0] // 1000 if self.runway else None,
            "first_limit": self.runway[1] if self.runway else None,
            "tightest": standing["tightest"],
            "limits": standing["limits"],
        }


def running(db: Db, paths: Paths, env: Mapping[str, str], now_ms: int) -> list[LiveSession]:
    found = []
    for view in _views(db, paths, env, now_ms):
        asking.take_up(view)
        state, gauges = view.state, {gauge.key: gauge for gauge in facts.measure(view, every=True)}
        place = (state.app, state.session, state.transcript, state.project)
        names = _names(tuple(env.items()), *place, now_ms // _NAMES_KEPT_MS)
        found.append(LiveSession(view, activity(view), *names, gauges, listeners.windows(view)))
    # By root, because a nested run's rate is its parent's.
    at_work = {one.view.state.root: one for one in found if one.activity == WORKING}
    found = [one._replace(runway=_runway(one, list(at_work.values()))) for one in found]
    return sorted(found, key=lambda one: ACTIVITIES.index(one.activity))


def needs_person(view: View) -> list[str]:
    """A line on each session that is asking or stopped."""
    return [
        printable(f"{sessions.short_id(one.state.session)} is {doing}. {reason(one, doing)}", 300)
        for one in _views(view.db, view.paths, view.env, view.now_ms)
        if (doing := activity(one)) in (ASKING, STOPPED)
    ]


def activity(view: View) -> str:
    state = view.state
    if view.stop:
        return STOPPED
    if sessions.is_held(state, view.now_ms):
        return ASKING if state.queue.question else WAITING
    busy = state.features.get("watch", {}).get("busy") and view.now_ms - state.seen_ms < _SILENT_MS
    return WORKING if busy or facts.in_flight(view) or state.step.at_work(view.now_ms) else IDLE


def reason(view: View, doing: str) -> str:
    queue = view.state.queue
    if doing == STOPPED and view.stop:
        return view.stop.text.partition("\n")[0]
    if doing != IDLE and orders.pending(view.db, view.state).get(orders.STOP):
        return "It stops before its next request."
    if doing == ASKING and queue.question:
        return queue.question.text.partition("\n")[0]
    return f"{queue.waiting_for or 'Waiting its turn'}." if doing == WAITING else ""


def _views(db: Db, paths: Paths, env: Mapping[str, str], now_ms: int) -> list[View]:
    states = sorted(sessions.running(db), key=lambda state: (state.project, state.root, state.slot))
    return [sessions.view_of(db, paths, env, now_ms, state.slot, "") for state in states]


@lru_cache(maxsize=256)
def _names(
    env: tuple[tuple[str, str], ...], app: str, session: str, transcript: str, project: str, _: int
) -> tuple[str, str]:
    """Its title and its branch. The last argument only makes them be read again."""
    try:
        git = ["git", "-C", project, "symbolic-ref", "--quiet", "--short", "HEAD"]
        branch = subprocess.run(git, env=dict(env), capture_output=True, timeout=2).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        branch = b""
    title = sessions.title(dict(env), app, session, transcript)
    return title, printable(branch.decode(errors="replace").strip(), 60)


def _runway(one: LiveSession, at_work: list[LiveSession]) -> tuple[int, str] | None:
    """Calendar limits are shared, so every working session runs them down."""
    view, ends = one.view, []
    for key, gauge in one.gauges.items() if one.activity == WORKING else ():
        if gauge.remaining is None or not gauge.row.is_total:
            continue
        burn = one.gauges[RATE].used
        if gauge.row.scope != FAMILY:
            burn = sum(
                other.gauges[RATE].used
                for other in at_work
                if gauge.row.scope == MACHINE
                or folders.are_one(view.db, other.view.state.project, view.state.project)
            )
        if burn:
            left_ms = gauge.remaining * WINDOW_MS // burn
            if not gauge.resets_ms or view.now_ms + left_ms < gauge.resets_ms:
                ends.append((left_ms, key))
    return min(ends, default=None)
