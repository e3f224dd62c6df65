"""The features that ride on the guard's events. One that is not in use is never imported."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping

from mcp_cost import manifest
from mcp_cost.config.settings import Settings
from mcp_cost.core.events import Event
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import TYPE_CHECKING
from mcp_cost.ledger.view import View

if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


def active(settings: Settings, env: Mapping[str, str]) -> list[Part]:
    return [
        manifest.load(f"features.{name}.{feature.part}")
        for name, feature in manifest.features().items()
        if feature.part and (not feature.in_use or feature.in_use(settings, env))
    ]


def of(view: View) -> list[Part]:
    return active(view.settings, view.env)


def windows(view: View, *, but: str = "") -> list[Window]:
    """What every part but the named one knows, so that no feature need import another."""
    return [window for part in of(view) if _name(part) != but for window in part.windows(view)]


def week_worth(view: View) -> int | None:
    return next(filter(None, (part.week_worth(view) for part in of(view))), None)


def explained(turn: Turn, stop: Stop) -> Stop:
    if stop == turn.state.step.stopped:
        return stop
    more = [part.explain(turn, stop) for part in of(turn)]
    return stop._replace(text="\n".join([stop.text, *filter(None, more)]))


def on_failure(settings: Settings, env: Mapping[str, str], event: Event) -> str:
    return " ".join(filter(None, (part.on_failure(env, event) for part in active(settings, env))))


def _name(part: Part) -> str:
    return type(part).__module__.split(".")[2]


def ask(turn: Turn, question: Callable[[Part], T | None]) -> list[T]:
    """The parts' answers. One that fails does not take the limits down with it."""
    answers = []
    for part in of(turn):
        try:
            if (answer := question(part)) is not None:
                answers.append(answer)
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001
            name = _name(part)
            text = f"The {name} feature failed ({type(error).__name__}). Local limits still hold."
            if turn.first_time(f"failed:{name}"):
                turn.tell_user(text)
                turn.log("error", name, text)
            if turn.settings["on_error"] == "block":
                turn.answer.block(turn.event, text)
    return answers
