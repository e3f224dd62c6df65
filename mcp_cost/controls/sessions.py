"""Find a session, and look at it from outside its guard."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost import apps, processes
from mcp_cost.apps import prices
from mcp_cost.config import layers
from mcp_cost.core import job
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.guard import saving
from mcp_cost.guard.check import View, heed_resume
from mcp_cost.ledger import guards, sessions
from mcp_cost.ledger.db import Db, get_meta
from mcp_cost.paths import Paths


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
    return View(db, paths, env, prices.load(paths, state.settings), state, now_ms)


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
    own = apps.calling_session(env)
    if own and sessions.named(db, own):
        return own
    states = [state for state in recent_states(db) if not state.nested]
    here = [state for state in states if state.project == project]
    return next((state.session for state in here or states), None) or sessions.newest(db) or ""
