"""A session's state as text: the pin.

An app that `remembers` keeps it in its own memory, and the store holds a copy for others to
read. It is one flat JSON object, and a field that it lacks takes its default, so that a session
outlives a plugin update.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from mcp_cost.config.settings import Settings
from mcp_cost.core.estimate import Estimate, Sample
from mcp_cost.core.events import Abilities
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.queue import Question
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Allowed, Flight, Run
from mcp_cost.core.step import Stop
from mcp_cost.core.usage import Usage

_PIECES = ("conversation", "allowance", "overrides", "tally", "step", "queue", "notices")


def dumps(state: Session, *, secrets: bool = False) -> str:
    return as_text({**fields(state), "settings": state.settings.to_json(secrets=secrets)})


def as_text(chosen: dict[str, Any]) -> str:
    return json.dumps(chosen, separators=(",", ":"), default=vars)


def fields(state: Session) -> dict[str, Any]:
    found = dict(vars(state))
    for piece in _PIECES:
        found.update(vars(found.pop(piece)))
    return found


def loads(text: str | None) -> Session | None:
    """None for a state that is missing, or that was edited into nonsense."""
    try:
        saved = json.loads(text or "")
        state = Session(saved["session"], Settings.from_json(saved.pop("settings")))
        _assign(state, {**saved, **_typed(saved)})
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return state


def copy(source: Session, target: Session, names: Iterable[str]) -> None:
    given = fields(source)
    _assign(target, {name: given[name] for name in names})


def _assign(state: Session, given: dict[str, Any]) -> None:
    for holder in (state, *(getattr(state, piece) for piece in _PIECES)):
        own = vars(holder)
        own.update({name: given[name] for name in own if name in given and name not in _PIECES})


def _typed(saved: dict[str, Any]) -> dict[str, Any]:
    run, stop, asked = saved.get("run"), saved.get("stopped"), saved.get("question")
    relayed = saved.get("way") == "relay"  # The first release saved no abilities.
    can = saved.get("can", dict.fromkeys(("gates", "remembers", "draws"), relayed))
    return {
        "can": Abilities(**can),
        "run": Run(**run) if run else None,
        "stopped": _stop(Stop(*stop)) if stop else None,
        "question": Question(*asked) if asked else None,
        "floors": {key: at for key, at in saved.get("floors", {}).items() if key in LIMITS},
        "flights": {
            ticket: Flight(**{**one, "allowed": Allowed(*one.get("allowed", ()))})
            for ticket, one in saved.get("flights", {}).items()
        },
        "samples": {
            loop: [Sample(at_ms, model, Usage(*usage)) for at_ms, model, usage in past]
            for loop, past in saved.get("samples", {}).items()
        },
    }


def _stop(stop: Stop) -> Stop:
    return stop._replace(keys=tuple(stop.keys), estimate=stop.estimate and Estimate(*stop.estimate))
