"""One session at one moment, with everything needed to measure it."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost import processes
from mcp_cost.apps.claude_code import contract
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.core import binding, job
from mcp_cost.core.session import Session
from mcp_cost.core.step import Stop
from mcp_cost.errors import UserError
from mcp_cost.guard import saving
from mcp_cost.ledger import guards, sessions
from mcp_cost.ledger.db import Db, get_meta
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices, load_table


class View:
    def __init__(
        self,
        db: Db,
        paths: Paths,
        env: Mapping[str, str],
        prices: Prices,
        state: Session,
        now_ms: int,
    ) -> None:
        self.db, self.paths, self.env = db, paths, env
        self.prices, self.state, self.now_ms = prices, state, now_ms

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def mode(self) -> str:
        """`enforce`, `observe`, `off` or `paused`."""
        return binding.mode(self.state, self.now_ms)

    def binds(self, *, managed: bool = False) -> bool:
        return binding.binds(self.state, self.now_ms, managed=managed)

    @property
    def stop(self) -> Stop | None:
        """The stop that is in force."""
        return binding.stop_in_force(self.state, self.now_ms)

    def limit(self, key: str) -> int | None:
        return binding.limit_of(self.state, key, self.now_ms)


def load_prices(paths: Paths, settings: Settings) -> Prices:
    return Prices(load_table(paths.refreshed_prices), settings["prices"], contract.load(paths))


def heed_resume(db: Db, state: Session) -> None:
    """`mcp-cost resume` ends every session's pause. It only tightens, so the store may say so."""
    overrides = state.overrides
    if overrides.paused_until_ms and get_meta(db, "resumed_ms", 0) > overrides.paused_ms:
        overrides.resume()


def is_running(state: Session) -> bool:
    return not state.ended and processes.is_running(state.process)


def view_of(
    db: Db, paths: Paths, env: Mapping[str, str], now_ms: int, session: str, project: str
) -> View:
    """A session as seen from outside its guard. `project` is used if the session has none."""
    state = saving.loads(guards.state(db, session))
    project = (state and state.project) or sessions.project(db, session) or project
    own_job = job.of_root(state.root) if state else None
    settings = layers.load(paths, {**env, job.VARIABLE: own_job.id} if own_job else env, project)
    if state is None:
        state = Session(session, settings)
        state.conversation.bill_to(subscriber=get_meta(db, "subscriber", False))
    elif is_running(state):
        state.settings.tighten_by(settings)
        state.settings.problems = settings.problems
    else:
        # Its next run pins afresh.
        state.settings = settings
        saving.copy(Session(session, settings), state, ("flights", "floors", "burn"))
    state.project = project
    heed_resume(db, state)
    if not state.way or (state.can.remembers and state.ended):
        state.step.date(sessions.last_prompt(db, session))
    return View(db, paths, env, load_prices(paths, state.settings), state, now_ms)


def recent_states(db: Db, most: int = 200) -> list[Session]:
    """The guarded sessions, the last one seen first."""
    return [state for text in guards.recent_states(db, most) if (state := saving.loads(text))]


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
