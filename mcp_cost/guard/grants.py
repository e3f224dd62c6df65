"""The model asks for more: granted up to the user's ceiling, and past it only by the user."""

from __future__ import annotations

import re

from mcp_cost.core.limits import COUNTED, LIMITS, from_units, show_units, to_units
from mcp_cost.hints import NamedTuple
from mcp_cost.ledger import gauges
from mcp_cost.ledger.view import View
from mcp_cost.meter.usage import Usage
from mcp_cost.money import dollars
from mcp_cost.store import decisions, guards
from mcp_cost.store.db import Transaction
from mcp_cost.text import printable


class Ask(NamedTuple):
    key: str
    limit: int | None  # None if the limit is off, and there is nothing to ask for.
    wanted: int
    ceiling: int
    possible: bool  # False past a managed bound, and in a nested run.


def take_up(view: View) -> dict[str, int]:
    """Bring the store's grants into the state; return those that are new."""
    state = view.state
    found = {} if state.nested else guards.grants(view.db, state.session)
    new = {k: n for k, n in found.items() if k in LIMITS and n > state.granted.get(k, 0)}
    state.granted.update(new)
    return new


def in_units(view: View, key: str, amount: int) -> int:
    """What an amount of money buys of a limit."""
    if key != "session_output_tokens":
        return amount
    million = view.prices.price(view.state.model, Usage(output=1_000_000), view.now_ms).cost
    return amount * 1_000_000 // max(1, million)


def weigh(view: View, key: str, amount: int) -> Ask:
    take_up(view)
    limit, _ = gauges.limit_of(view.state, key, view.now_ms)
    wanted = (limit or 0) + in_units(view, key, amount)
    bound = gauges.managed_bound(view.state, key)
    possible = not view.state.nested and (bound is None or wanted <= bound)
    return Ask(key, limit, wanted, gauges.ceiling_of(view.state, key), possible)


def grant(view: View, ask: Ask, actor: str) -> None:
    text = f"{ask.key} raised to {show_units(ask.key, ask.wanted)} for this session."
    with Transaction(view.db):
        guards.set_grant(view.db, view.state.session, ask.key, ask.wanted)
        entry = decisions.Decision(view.now_ms, view.state.session, "grant", actor, ask.key, text)
        decisions.record(view.db, entry)


def question(ask: Ask, amount: int, reason: str) -> str:
    """The dialog's text. The guard reads its first line to learn what the user agreed to."""
    wanted = from_units(ask.key, ask.wanted)
    figure = f"{wanted:.0f}" if ask.key in COUNTED else f"${wanted:.2f}"
    return (
        f"Raise {ask.key} to {figure} for this session?\n"
        f"It is {show_units(ask.key, ask.limit or 0)} now. Claude asks for "
        f'${dollars(amount):.2f} more, and says: "{printable(reason, 300)}"'
    )


def read_question(message: str) -> tuple[str, int] | None:
    found = re.match(r"Raise (\w+) to \$?(\d{1,12}(?:\.\d\d)?) for this session\?\n", message)
    if not found or found[1] not in LIMITS:
        return None
    return found[1], to_units(found[1], float(found[2]))
