"""Find a session, and look at it from outside its guard."""

from __future__ import annotations

import os
from collections.abc import Mapping

from mcp_cost import apps, processes
from mcp_cost.apps import prices, reading
from mcp_cost.config import layers
from mcp_cost.core import job
from mcp_cost.core.queue import HEARTBEAT_MS
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.guard import saving
from mcp_cost.guard.check import View, heed_resume
from mcp_cost.ledger import folders, guards, sessions
from mcp_cost.ledger.db import Db, get_meta
from mcp_cost.paths import Paths
from mcp_cost.repositories import trees_of
from mcp_cost.text import printable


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
        state.app = sessions.app(db, session)
        state.conversation.bill_to(subscriber=get_meta(db, "subscriber", False))
    elif is_running(state):
        state.settings.tighten_by(settings)
        state.settings.problems = settings.problems
    else:
        # Its next run starts from the files.
        state.settings = settings
        saving.copy(
            Session(session, settings), state, ("tally.flights", "tally.totals", "tally.burn")
        )
    state.project = project
    heed_resume(db, state)
    if not state.way or (state.can.remembers and state.ended):
        state.step.date(sessions.last_prompt(db, session))
    return View(db, paths, env, prices.load(paths, state.settings), state, now_ms)


def running(db: Db) -> list[Session]:
    """A process that went on to another session may not have said that the last one ended."""
    found: dict[str, Session] = {}
    for state in recent_states(db):
        found.setdefault(state.slot if state.can.shares_process else state.process, state)
    return list(filter(is_running, found.values()))


def is_held(state: Session, now_ms: int) -> bool:
    """A hook that was ended while it waited does not say so, but it falls silent."""
    return any(now_ms - heard_ms < 3 * HEARTBEAT_MS for heard_ms in state.queue.waiting.values())


def short_id(session: str) -> str:
    """Enough of it to name it by. Only a random UUID does not begin with the time."""
    return printable(session[: 8 if session[13:15] == "-4" else 13])


def title(env: Mapping[str, str], app: str, session: str, transcript: str) -> str:
    history = reading.history_of(app, env)
    return printable(history.title(session, transcript), 60) if history else ""


def app_title(name: str) -> str:
    return apps.named(name).title if name in apps.NAMES else printable(name, 20)


def in_app(view: View, app: str | None, *, named: bool = False) -> View:
    """The view itself if it is of that app's session; else one of the app, with no session."""
    if not app or view.state.app == app:
        return view
    if named:
        raise UserError(f"That is not a session of {apps.named(app).title}'s.")
    other = view_of(view.db, view.paths, view.env, view.now_ms, "", view.state.project)
    other.state.app = app
    return other


def recent_states(db: Db, most: int = 200) -> list[Session]:
    """The guarded sessions, the last one seen first."""
    return [state for text in guards.recent_states(db, most) if (state := saving.loads(text))]


def choose_session(db: Db, env: Mapping[str, str], project: str, named: str | None = None) -> str:
    """The session asked for; else the caller's own, or this project's last.

    Outside any repository, the last of all will do.
    """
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
    here = (s.session for s in states if folders.are_one(db, s.project, project))
    if found_here := next(here, None) or _last_to_spend(db, project):
        return found_here
    if os.path.exists(os.path.join(trees_of(project)[1], ".git")):
        return ""
    return states[0].session if states else sessions.newest(db) or ""


def _last_to_spend(db: Db, project: str) -> str | None:
    row = db.execute(
        """SELECT id, (SELECT max(at_ms) FROM charges WHERE session = id) AS last_ms FROM sessions
        WHERE project IN (SELECT path FROM folders WHERE repository = ?) AND last_ms IS NOT NULL
        ORDER BY last_ms DESC LIMIT 1""",
        (folders.project_of(db, project),),
    ).fetchone()
    return str(row[0]) if row else None
