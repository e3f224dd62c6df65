"""How features take part in the guard's work. One that is not in use is never imported."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from mcp_cost import manifest
from mcp_cost.config.settings import Settings
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Event
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.guard.check import Check, View

T = TypeVar("T")


class Listener:
    """Override what applies. All but the first and last hold the ledger's lock, so be brief."""

    def prepare(self, check: Check) -> None:
        """Before any event. Changes to the state are not kept."""

    def on_event(self, check: Check) -> None:
        """Any event, once its spend is booked and before it is judged."""

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        """Why a request may not go. It may be asked many times about one.

        If a limit refuses the request too, only a `managed` stop is heeded.
        """
        return None

    def judge(self, check: Check, event: Event) -> Stop | None:
        """A prompt, spawn or tool call that the limits let through.

        Refuse a prompt with a stop, and the others with `check.deny`.
        """
        return None

    def on_notices(self, check: Check) -> None:
        """A prompt or a round of tool results is about to reach the model."""

    def finish(self, check: Check) -> None:
        """After any event. It may change the answer, but not the state."""


class Finding(NamedTuple):
    """One line of `doctor`."""

    name: str
    level: str  # ok, warning, or failure when enforcement is not working
    text: str


class Status(NamedTuple):
    """A feature's share of `status` and `balance`."""

    fields: Mapping[str, Any] = {}
    above: Sequence[str] = ()  # Lines before the table of limits,
    below: Sequence[str] = ()  # and after it.


def in_use(settings: Settings, env: Mapping[str, str]) -> dict[str, manifest.Feature]:
    return {
        name: feature
        for name, feature in manifest.features().items()
        if not feature.in_use or feature.in_use(settings, env)
    }


def active(settings: Settings, env: Mapping[str, str]) -> dict[str, Listener]:
    return {
        name: manifest.load(f"features.{name}.{feature.listener}")
        for name, feature in in_use(settings, env).items()
        if feature.listener
    }


def offered(what: str, settings: Settings, env: Mapping[str, str]) -> list[Any]:
    """The functions of one kind in `Feature.offers`."""
    return [
        manifest.load(f"features.{name}.{feature.offers[what]}")
        for name, feature in in_use(settings, env).items()
        if what in feature.offers
    ]


def gather(what: str, view: View, *arguments: Any) -> list[Any]:
    """Call each of them, and keep the answers that say something."""
    answers = (one(view, *arguments) for one in offered(what, view.settings, view.env))
    return [answer for answer in answers if answer is not None]


def windows(view: View) -> list[Window]:
    """Each allowance and limit with its forecast, so that no feature need import another."""
    return [window for some in gather("windows", view) for window in some]


def ask(check: Check, question: Callable[[Listener], T | None]) -> list[T]:
    """The listeners' answers. One that fails does not take the limits down with it."""
    answers = []
    for name, listener in active(check.settings, check.env).items():
        try:
            if (answer := question(listener)) is not None:
                answers.append(answer)
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001
            # A feature that makes room, as a team's budget does, is itself a limit.
            is_limit = "room" in manifest.features()[name].offers
            text = f"The {name} feature failed ({type(error).__name__}). Local limits still hold."
            check.fault(name, text, limits_known=not is_limit, managed=is_limit)
    return answers
