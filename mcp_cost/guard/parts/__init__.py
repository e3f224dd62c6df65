"""The features that ride on the guard's events. One that is not in use is never imported."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from functools import cache

from mcp_cost.budget.view import View
from mcp_cost.guard.parts.base import Part
from mcp_cost.guard.turn import Turn
from mcp_cost.policy.gate import Stop

_ALWAYS = ("pace", "context", "crew", "audit", "status_line")


def active(view: View) -> list[Part]:
    return [_part(name) for name in (("team", *_ALWAYS) if view.has_team else _ALWAYS)]


@cache
def _part(name: str) -> Part:
    part: Part = __import__(f"{__name__}.{name}", fromlist=["PART"]).PART
    return part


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
            name = type(part).__module__.rpartition(".")[2]
            text = f"The {name} feature failed ({type(error).__name__}). Local limits still hold."
            if turn.first_time(f"failed:{name}"):
                turn.tell_user(text)
                turn.log("error", name, text)
            if turn.settings["on_error"] == "block":
                turn.answer.block(turn.event, text)
    return answers
