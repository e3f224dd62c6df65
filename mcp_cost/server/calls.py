"""From a tool call to the session that made it."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from mcp_cost import apps, clock, processes
from mcp_cost.apps import reading
from mcp_cost.controls.sessions import choose_session, view_of
from mcp_cost.core import periods
from mcp_cost.errors import UserError
from mcp_cost.guard import asking, saving, starting
from mcp_cost.guard.check import View
from mcp_cost.ledger import guards, sessions
from mcp_cost.ledger.db import Db, connect
from mcp_cost.paths import Paths
from mcp_cost.text import storable

Call = Context[Any, Any]
SETTLE_WAIT_S = 2.0
NO_SESSION = "no-session"  # Shared by the clients that no guard knows.
# Where Claude Code and Codex put, in a call's `_meta`, the id that their hooks saw.
_CALL_IDS = ("claudecode/toolUseId", "callId")


class CallView(View):
    agent = ""  # The subagent that called, if one did.
    from_outside = False  # The client is not the app that runs this session.


@contextmanager
def calling_session(ctx: Call, named: str = "", *, or_latest: bool = False) -> Iterator[CallView]:
    """The caller's session, up to date. A foreseen failure inside becomes the tool's error.

    A client that has none gets the one it `named`, else NO_SESSION. `or_latest` is for a tool that
    only reads, and whose answer names the session.
    """
    env = starting.with_parent_home(os.environ, clock.now_ms())
    paths = Paths(env)
    project = own_project()
    try:
        with closing(connect(paths.ledger, clock.now_ms())) as db:
            meta = {name: str(value) for name, value in (ctx.request_context.meta or {}).items()}
            call_id = next((meta[name] for name in _CALL_IDS if name in meta), "")
            own, agent, at_ms = guards.caller(db, call_id) or (_own_session(db, meta), "", 0)
            if own and not own.startswith(named):
                raise UserError(f"This client acts only on its own session, {own}.")
            if at_ms:
                _await_own_response(view_of(db, paths, env, at_ms, own, project), agent, call_id)
            seen = view_of(db, paths, env, clock.now_ms(), own, project)
            if seen.state.way and not seen.state.can.gates:
                reading.read_own(seen)
            elif not seen.state.way:  # No guard keeps the ledger current for this client.
                reading.read_all(db, seen.prices, env, seen.now_ms)
                choose = not own and named != NO_SESSION and (named or or_latest)
                session = choose_session(db, env, project, named) if choose else own
                seen = view_of(db, paths, env, clock.now_ms(), session or NO_SESSION, project)
            view = CallView(db, paths, env, seen.prices, seen.state, seen.now_ms)
            view.agent, view.from_outside = agent, not own
            if view.state.session == NO_SESSION:
                _stand_in_for_a_guard(view)
            yield view
    except UserError as error:
        raise ToolError(str(error)) from error
    except (sqlite3.Error, OSError) as error:
        raise ToolError(
            f"The ledger cannot be used ({error}). Tell the user to run doctor."
        ) from error


def _stand_in_for_a_guard(view: View) -> None:
    """This session never ends, so it counts from midnight, and no guard witnesses its dialogs."""
    today_ms = periods.period_bounds(periods.DAY, view.now_ms, view.settings.zone)[0]
    view.state.forked_ms = today_ms
    view.state.step.date(today_ms)
    view.state.overrides.approved.update(guards.grants(view.db, NO_SESSION))
    asking.take_up(view)


def _own_session(db: Db, meta: dict[str, str]) -> str:
    """Codex names it, as its sessions share one server. A variable goes stale at /clear."""
    if sessions.app(db, named := storable(meta.get("sessionId", ""))):
        return named
    for process in processes.lineage(os.getppid())[:2]:
        if state := saving.loads(guards.state_in_process(db, process)):
            return state.session
    return apps.calling_session(os.environ)


def _await_own_response(view: View, agent: str, call_id: str) -> None:
    """A tool runs while the response that called it still streams. Let that one be counted."""
    db, session, at_ms = view.db, view.state.session, view.now_ms
    deadline = time.monotonic() + SETTLE_WAIT_S
    while (state := saving.loads(guards.state(db, session))) and time.monotonic() < deadline:
        if not state.can.gates:
            reading.await_call(view, agent, call_id, SETTLE_WAIT_S)
            return
        if not any(f.agent == agent and f.at_ms <= at_ms for f in state.tally.flights.values()):
            return
        time.sleep(0.01)


def own_project() -> str:
    """Not the session's: another client may name a session that ran anywhere."""
    return storable(os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd())


@contextmanager
def foreseen() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ToolError(str(error)) from error
