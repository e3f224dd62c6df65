"""The features that ride on the guard's events. One that is not in use is never imported."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable

from mcp_cost import manifest
from mcp_cost.core.decide import Stop
from mcp_cost.guard.part import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger.view import View


def active(view: View) -> list[Part]:
    return [
        manifest.load(f"features.{name}.{feature.part}")
        for name, feature in manifest.features().items()
        if feature.part and (not feature.in_use or feature.in_use(view.settings, view.env))
    ]


def ask(turn: Turn, question: Callable[[Part], Stop | None]) -> list[Stop]:
    """The parts' refusals. One that fails does not take the limits down with it."""
    answers = []
    for part in active(turn):
        try:
            if (answer := question(part)) is not None:
                answers.append(answer)
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001
            name = type(part).__module__.split(".")[2]
            text = f"The {name} feature failed ({type(error).__name__}). Local limits still hold."
            if turn.first_time(f"failed:{name}"):
                turn.tell_user(text)
                turn.log("error", name, text)
            if turn.settings["on_error"] == "block":
                turn.answer.block(turn.event, text)
    return answers
