"""What the slash commands that look back share. The guard answers them: standard library only."""

from __future__ import annotations

import shlex
import time
from typing import Any

from mcp_cost.apps import reading
from mcp_cost.errors import UserError
from mcp_cost.guard.check import Check
from mcp_cost.spend import words
from mcp_cost.spend.scope import Calendar, Filters, Scope
from mcp_cost.text import printable

# The app waits about five seconds. What was done in time is kept for the next try.
READ_FOR_S, ANSWER_IN_S = 1.5, 3.0
UNFINISHED = "Not all of your history has been read yet. Run this again to read more."
_OPTIONS = ("by", *Filters._fields[1:])


def parse(arguments: str, example: str) -> tuple[Filters, list[str]]:
    """The terminal's filters, whose dashes may be left out; and what to group by."""
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        typed = iter(list(lexer))
    except ValueError:
        raise UserError(f"A quote is not closed. Write it as in {example}.") from None
    given: dict[str, Any] = {}
    lists: dict[str, list[str]] = {"by": [], "app": []}
    period = []
    for word in typed:
        name, equals, value = word.lstrip("-–—").partition("=")
        if name.lower() in _OPTIONS:
            name, value = name.lower(), value if equals else next(typed, "")
            if not value:
                raise UserError(f"--{name} needs a value. Write it as in {example}.")
            if name in given:
                raise UserError(f"--{name} was given more than once, and takes one value.")
            if name in lists:
                lists[name].append(value)
            else:
                given[name] = value
        elif word.startswith("-"):
            raise UserError(f"{printable(word, 40)} is not taken here. Write it as in {example}.")
        else:
            period.append(word)
    return Filters(" ".join(period), **given, app=tuple(lists["app"])), lists["by"]


def prepare(check: Check, filters: Filters) -> tuple[Scope, Calendar, bool]:
    """Also whether the ledger now holds all the history that bears on it."""
    calendar, state = filters.calendar(check.settings), check.state
    scope = filters.times(calendar, check.now_ms)
    if filters.session == "this":
        scope, filters = scope._replace(session=state.session), filters._replace(session=None)
        complete = reading.read_own(check, READ_FOR_S)
    else:
        deadline = time.monotonic() + READ_FOR_S
        complete = reading.read_all(
            check.db, check.prices, check.env, check.now_ms, deadline=deadline
        )
    return filters.narrow(scope, check.db, check.env, state.project), calendar, complete


def nothing(check: Check, filters: Filters, scope: Scope) -> str:
    if filters == Filters(session="this"):
        return "This session has spent nothing yet. Try a period, such as today or 7d."
    return words.nothing_found(check.db, check.env, scope)
