"""The features that ride on the guard's events. One that is not in use is never imported."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from mcp_cost import manifest
from mcp_cost.config.settings import Settings
from mcp_cost.core.events import Event
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.guard.check import Check
from mcp_cost.guard.listener import Listener
from mcp_cost.guard.view import View

if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


def active(settings: Settings, env: Mapping[str, str]) -> list[Listener]:
    return [
        manifest.load(f"features.{name}.{feature.listener}")
        for name, feature in manifest.features().items()
        if feature.listener and (not feature.in_use or feature.in_use(settings, env))
    ]


def of(view: View) -> list[Listener]:
    return active(view.settings, view.env)


def windows(view: View, *, but: str = "") -> list[Window]:
    """What every listener but the named one knows, so that no feature need import another."""
    return [
        window
        for listener in of(view)
        if _name(listener) != but
        for window in listener.windows(view)
    ]


def week_worth(view: View) -> int | None:
    return next(filter(None, (listener.week_worth(view) for listener in of(view))), None)


def explained(check: Check, stop: Stop) -> Stop:
    if stop == check.state.step.stopped:
        return stop
    more = [listener.explain(check, stop) for listener in of(check)]
    return stop._replace(text="\n".join([stop.text, *filter(None, more)]))


def on_failure(settings: Settings, env: Mapping[str, str], event: Event) -> str:
    return " ".join(
        filter(None, (listener.on_failure(env, event) for listener in active(settings, env)))
    )


def _name(listener: Listener) -> str:
    return type(listener).__module__.split(".")[2]


def ask(check: Check, question: Callable[[Listener], T | None]) -> list[T]:
    """The listeners' answers. One that fails does not take the limits down with it."""
    answers = []
    for listener in of(check):
        try:
            if (answer := question(listener)) is not None:
                answers.append(answer)
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001
            name = _name(listener)
            text = f"The {name} feature failed ({type(error).__name__}). Local limits still hold."
            if check.first_time(f"failed:{name}"):
                check.tell_user(text)
                check.log("error", name, text)
            if check.settings["on_error"] == "block":
                check.answer.block(check.event, text)
    return answers
