"""One session at one moment, with everything needed to measure it."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost import processes
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.core.session import RELAY, SessionState
from mcp_cost.errors import UserError
from mcp_cost.meter.prices import Prices, load_table
from mcp_cost.paths import Paths
from mcp_cost.store import guards, sessions
from mcp_cost.store.db import Db, get_meta


class View:
    def __init__(
        self,
        db: Db,
        paths: Paths,
        env: Mapping[str, str],
        prices: Prices,
        state: SessionState,
        now_ms: int,
    ) -> None:
        self.db, self.paths, self.env = db, paths, env
        self.prices, self.state, self.now_ms = prices, state, now_ms

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def has_team(self) -> bool:
        """Whether there is any reason to load the team code."""
        values = self.settings.values
        return bool(
            values.get("team.budget") or values.get("team.url") or self.env.get("CYCLES_BASE_URL")
        )


def load_prices(paths: Paths, settings: Settings) -> Prices:
    return Prices(load_table(paths.refreshed_prices), settings["prices"])


def heed_resume(db: Db, state: SessionState) -> None:
    """`mcp-cost resume` ends every session's pause. It only tightens, so the store may say so."""
    if state.paused_until_ms and get_meta(db, "resumed_ms", 0) > state.paused_ms:
        state.paused_until_ms = 0


def is_running(state: SessionState) -> bool:
    return not state.ended and processes.is_running(state.process)


def view_of(
    db: Db, paths: Paths, env: Mapping[str, str], now_ms: int, session: str, project: str
) -> View:
    """A session as seen from outside its guard. `project` is used if the session has none."""
    state = SessionState.loads(guards.state(db, session))
    project = (state and state.project) or sessions.project(db, session) or project
    settings = layers.load(paths, env, project)
    if state is None:
        state = SessionState(session, settings)
        state.subscriber = get_meta(db, "subscriber", False)
    elif is_running(state):
        state.settings.tighten_by(settings)
        state.settings.problems = settings.problems
    else:
        # Its next run pins afresh.
        state.settings, state.flights, state.floors, state.burn = settings, {}, {}, []
    state.project = project
    heed_resume(db, state)
    if not state.way or (state.way == RELAY and state.ended):
        state.step_ms = max(state.step_ms, sessions.last_prompt(db, session))
    return View(db, paths, env, load_prices(paths, state.settings), state, now_ms)


def recent_states(db: Db, most: int = 200) -> list[SessionState]:
    """The guarded sessions, the last one seen first."""
    return [state for text in guards.recent_states(db, most) if (state := SessionState.loads(text))]


def choose_session(db: Db, env: Mapping[str, str], project: str, named: str | None = None) -> str:
    """The session asked for; else the caller's own, this project's last, or the last of all."""
    if named:
        found = sessions.named(db, named)
        if not found:
            raise UserError(
                f"There is no session {named[:60]!r}. `mcp-cost report --by session` lists them."
            )
        if len(found) > 1 and found[0] != named:
            raise UserError(f"More than one session starts with {named!r}. Give more of its id.")
        return found[0]
    own = env.get("CLAUDE_CODE_SESSION_ID")
    if own and sessions.named(db, own):
        return own
    states = [state for state in recent_states(db) if not state.nested]
    here = [state for state in states if state.project == project]
    return next((state.session for state in here or states), None) or sessions.newest(db) or ""
