"""Paid work outside Claude Code, which the model holds and books against the same limits."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from mcp_cost.core import events
from mcp_cost.core.decide import STOP, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.standing import Gauge, Standing
from mcp_cost.errors import UserError
from mcp_cost.guard import asking, facts
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, guards
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Transaction
from mcp_cost.money import show_usd

MODEL_NAME = "(other paid work)"


class Reserved(NamedTuple):
    status: str  # held, refused or settled
    expires_ms: int | None = None
    breached: tuple[Gauge, ...] = ()


def reserve(view: View, name: str, amount: int, lifetime_ms: int) -> Reserved:
    key, state = _key(view, name), view.state
    with Transaction(view.db):
        if charges.by_key(view.db, [key]):
            return Reserved("settled")
        for hold in guards.holds(view.db, view.now_ms):
            if hold.id == key:
                if hold.amount != amount:
                    raise UserError(
                        f"{name!r} already holds {show_usd(hold.amount)}. Use a new id."
                    )
                return Reserved("held", hold.expires_ms)
        asking.take_up(view)
        found = Standing(view.now_ms, facts.measure(view), Estimate(amount, amount))
        decision = decide(events.Reservation(), state, found)
        if decision.verdict == STOP:
            return Reserved("refused", breached=decision.breached)
        expires_ms = view.now_ms + lifetime_ms
        guards.put_hold(
            view.db,
            guards.Hold(key, state.root, state.session, state.project, amount, expires_ms),
        )
    return Reserved("held", expires_ms)


def settle(view: View, name: str, amount: int) -> None:
    """Book what the work cost, held or not: money that was spent is never turned away."""
    key, state = _key(view, name), view.state
    with Transaction(view.db):
        booked = charges.by_key(view.db, [key]).get(key)
        if booked and booked.cost != amount:
            raise UserError(f"{name!r} was settled at {show_usd(booked.cost)}, which is final.")
        if not booked:
            place = (state.session, "", state.project, view.now_ms, MODEL_NAME)
            charges.add(view.db, [Charge(key, 0, "external", *place, cost=amount, app=state.app)])
        guards.drop_hold(view.db, key)


def _key(view: View, name: str) -> str:
    """In a namespace apart from the guard's holds, and hashed, as we keep no tool arguments."""
    return f"external:{view.state.session}:{hashlib.sha256(name.encode()).hexdigest()[:32]}"
