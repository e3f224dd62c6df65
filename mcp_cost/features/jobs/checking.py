"""Which runs `check` judges."""

from __future__ import annotations

import re
from datetime import datetime, tzinfo

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.features.jobs import outcome, queries
from mcp_cost.features.jobs.outcome import Outcome, Stop
from mcp_cost.guard.check import View


def one(view: View) -> list[Outcome]:
    """A session as it stands now: a stop that was lifted is past."""
    state = view.state
    if not state.session:
        return []
    whole = outcome.of_session(view.db, state.session, 0)
    last_step = outcome.of_session(view.db, state.session, min(state.step.step_ms, state.seen_ms))
    stopped = state.step.stopped
    stop = Stop(stopped.keys[0], stopped.text) if stopped else None
    return [whole._replace(stop=stop, unguarded=last_step.unguarded)]


def later_unguarded(view: View, project: str) -> str | None:
    """A run that the guard never saw, if it and not the view's is the last."""
    db, state = view.db, view.state
    if state.project == project:
        session = queries.last_to_ask(db, project, state.seen_ms)
    else:
        session = queries.last_to_ask(db, project, 0) or queries.last_to_ask(
            db, None, state.seen_ms
        )
    return session if session and outcome.of_session(db, session, 0).unguarded else None


def parse_since(text: str, now_ms: int, tz: tzinfo | None) -> int:
    bare = text.strip()
    try:
        if seconds := re.fullmatch(r"@?(\d{10}(?:\.\d{1,9})?)", bare):
            since_ms = round(float(seconds[1]) * clock.SECOND_MS)
        elif re.match(r"\d{4}-|\d{8}(T|$)", bare):
            moment = datetime.fromisoformat(bare)
            since_ms = clock.epoch_ms(moment if moment.tzinfo else moment.replace(tzinfo=tz))
        else:
            since_ms = now_ms - clock.parse_duration(bare)
    except (ValueError, OverflowError, UserError):
        raise UserError(
            f"{text[:40]!r} is not a time. Write 30m, {clock.iso(now_ms)} or {now_ms // 1000}."
        ) from None
    if since_ms > now_ms:  # No run would be checked, and that would pass.
        raise UserError(f"{bare} is in the future. It is {clock.iso(now_ms)} now.")
    return since_ms
