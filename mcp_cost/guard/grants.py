"""More for this session: the model gets it up to a ceiling, and past that only from the user."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from mcp_cost.core import binding
from mcp_cost.core.limits import LIMITS, MONEY, OUTPUT, SHARE, SPAWNS
from mcp_cost.core.periods import CALENDAR
from mcp_cost.core.usage import Usage
from mcp_cost.errors import UserError
from mcp_cost.guard import gauges
from mcp_cost.guard.check import Check
from mcp_cost.guard.view import View
from mcp_cost.ledger import decisions, guards
from mcp_cost.ledger.db import Transaction
from mcp_cost.money import dollars, microcents, parse_amount
from mcp_cost.text import printable


class Ask(NamedTuple):
    key: str
    limit: int | None  # None if the limit is off, and there is nothing to ask for.
    wanted: int
    ceiling: int
    possible: bool  # False past a managed bound, and in a nested run.


def take_up(view: View) -> list[str]:
    """Bring the store's grants into the state; return the keys of those that are new."""
    found = {} if view.state.nested else guards.grants(view.db, view.state.session)
    return view.state.overrides.take_grants({key: n for key, n in found.items() if key in LIMITS})


def in_units(view: View, key: str, amount: int) -> int:
    """What an amount of money buys of a limit."""
    if LIMITS[key].unit != OUTPUT:
        return amount
    million = view.prices.price(
        view.state.conversation.model, Usage(output=1_000_000), view.now_ms
    ).cost
    return amount * 1_000_000 // max(1, million)


def read_amount(text: str, keys: Collection[str]) -> tuple[list[str], int]:
    """The limits that a typed amount is for: `5%` a share, `$5` the others, and `5` all."""
    bare = text.strip().lower()
    amount, shares = microcents(parse_amount(bare.removesuffix("%"))), bare.endswith("%")
    signed = shares or re.search(r"\$|usd|dollar", bare)
    meant = [key for key in keys if not signed or (LIMITS[key].unit == SHARE) == shares]
    if not meant and shares:
        raise UserError("No share of the week is in the way. Write dollars, such as 5.")
    if not meant:
        raise UserError("This limit is a share of your week. Write a percentage, such as 5%.")
    return meant, amount


def extend(check: Check, keys: Collection[str], amount: int) -> list[str]:
    """The user gives these limits so much more, for this session. Returns a line on each."""
    lines = []
    for gauge in gauges.measure(check):
        if gauge.key in keys and gauge.limit is not None and gauge.row.unit != SPAWNS:
            raised = max(gauge.limit, gauge.used) + in_units(check, gauge.key, amount)
            until_ms = gauge.resets_ms if gauge.row.period in CALENDAR else None
            check.state.overrides.raise_to(gauge.key, raised, until_ms)
            limit = check.limit(gauge.key) or 0
            who = "the job" if binding.is_jobs_cap(check.state, gauge.key) else "your administrator"
            lines.append(
                f"{gauge.key} is {gauge.row.show(limit)} for this session"
                + (f", the most {who} allows." if limit == gauge.bound else ".")
            )
            check.log("grant", gauge.key, lines[-1], "user")
    return lines


def weigh(view: View, key: str, amount: int) -> Ask:
    take_up(view)
    limit = view.limit(key)
    wanted = (limit or 0) + in_units(view, key, amount)
    bound = binding.managed_bound(view.state, key)
    possible = not view.state.nested and (bound is None or wanted <= bound)
    return Ask(key, limit, wanted, binding.ceiling_of(view.state, key), possible)


def grant(view: View, ask: Ask, actor: str) -> None:
    text = f"{ask.key} raised to {LIMITS[ask.key].show(ask.wanted)} for this session."
    with Transaction(view.db):
        guards.set_grant(view.db, view.state.session, ask.key, ask.wanted)
        entry = decisions.Decision(view.now_ms, view.state.session, "grant", actor, ask.key, text)
        decisions.record(view.db, entry)


def question(ask: Ask, amount: int, reason: str) -> str:
    """The dialog's text. The guard reads its first line to learn what the user agreed to."""
    wanted = LIMITS[ask.key].from_units(ask.wanted)
    figure = f"{wanted:.0f}" if LIMITS[ask.key].unit != MONEY else f"${wanted:.2f}"
    return (
        f"Raise {ask.key} to {figure} for this session?\n"
        f"It is {LIMITS[ask.key].show(ask.limit or 0)} now. Claude asks for "
        f'${dollars(amount):.2f} more, and says: "{printable(reason, 300)}"'
    )


def read_question(message: str) -> tuple[str, int] | None:
    found = re.match(r"Raise (\w+) to \$?(\d{1,12}(?:\.\d\d)?) for this session\?\n", message)
    if not found or found[1] not in LIMITS:
        return None
    return found[1], LIMITS[found[1]].to_units(float(found[2]))
