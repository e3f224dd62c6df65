"""A session's state as text.

An app that `remembers` keeps it in its own memory, and the ledger holds a copy for others to read.
Each piece of the session is one JSON object, and a field that is missing takes its default.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from mcp_cost.config.settings import Settings
from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.events import Abilities
from mcp_cost.core.queue import Question, Wait
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Allowed, Flight, Run, limit_counted
from mcp_cost.core.step import Stop
from mcp_cost.core.usage import Usage

_PIECES = ("conversation", "allowance", "overrides", "tally", "step", "queue", "notices")


def dumps(state: Session, *, secrets: bool = False) -> str:
    return as_text({**vars(state), "settings": state.settings.to_json(secrets=secrets)})


def as_text(chosen: dict[str, Any]) -> str:
    return json.dumps(chosen, separators=(",", ":"), default=vars)


def loads(text: str | None) -> Session | None:
    """None for a state that is missing, or that was edited into nonsense."""
    try:
        saved = json.loads(text or "")
        state = Session(saved["session"], Settings.from_json(saved.pop("settings")))
        _assign(state, saved)
        _restore_types(state)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return state


def chosen(state: Session, names: Iterable[str]) -> dict[str, Any]:
    """Some of a state: each name is a field, a whole piece, or `piece.field`."""
    found: dict[str, Any] = {}
    for name in names:
        piece, _, field = name.partition(".")
        value = getattr(state, piece)
        if field:
            found.setdefault(piece, {})[field] = getattr(value, field)
        else:
            found[piece] = dict(vars(value)) if piece in _PIECES else value
    return found


def copy(source: Session, target: Session, names: Iterable[str]) -> None:
    _assign(target, chosen(source, names))


def _assign(holder: object, given: dict[str, Any]) -> None:
    own = vars(holder)
    for name in own.keys() & given.keys():
        if isinstance(holder, Session) and name in _PIECES:
            _assign(own[name], given[name])
        else:
            own[name] = given[name]


def _restore_types(state: Any) -> None:
    tally, step, queue = state.tally, state.step, state.queue
    if isinstance(state.can, dict):
        state.can = Abilities(**state.can)
    for key in tally.totals:
        limit_counted(key)
    tally.run = tally.run and Run(**tally.run)
    tally.flights = {
        ticket: Flight(**{**one, "allowed": Allowed(*one["allowed"])})
        for ticket, one in tally.flights.items()
    }
    tally.samples = {
        loop: [Sample(at_ms, model, Usage(*usage)) for at_ms, model, usage in past]
        for loop, past in tally.samples.items()
    }
    if step.stopped:
        stop = Stop(*step.stopped)
        estimate = stop.estimate and Estimate(*stop.estimate)
        step.stopped = stop._replace(keys=tuple(stop.keys), estimate=estimate)
    queue.question = queue.question and Question(*queue.question)
    queue.wait = queue.wait and Wait(*queue.wait)._replace(otherwise=None)
