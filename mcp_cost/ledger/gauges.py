"""Measure a session against each of its limits."""

from __future__ import annotations

from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.config.settings import SUBSCRIBER_DAY
from mcp_cost.core import estimate
from mcp_cost.core.decide import Estimate, Gauge
from mcp_cost.core.estimate import Sample
from mcp_cost.core.limits import LIMITS, PERIODS, RATE_WINDOW_MS, period_bounds, to_units
from mcp_cost.core.session import RELAY, SessionState
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View
from mcp_cost.meter.usage import Usage
from mcp_cost.money import USD
from mcp_cost.store import charges, guards, sessions, sums
from mcp_cost.store.db import Db, get_meta, set_meta

ANY_LOOP = "*"
# About a fresh context on the dearest model. One freak must not refuse the next session.
DEAREST_OPENING = USD // 2


def limit_of(state: SessionState, key: str, now_ms: int) -> tuple[int | None, bool]:
    """The limit in force, and whether it is the administrator's bound."""
    settings = state.settings
    value = settings[SUBSCRIBER_DAY if key == "day_usd" and state.subscriber else f"limits.{key}"]
    limit = None if value is None else to_units(key, value)
    if limit is not None:
        raised, until_ms = state.raised.get(key, (0, 0))
        # A grant comes through the store, so it counts only as far as the pinned ceiling.
        granted = min(state.granted.get(key, 0), ceiling_of(state, key)) if state.granted else 0
        limit = max(limit, raised if now_ms < until_ms else 0, granted)
    bound = managed_bound(state, key)
    if bound is not None and (limit is None or limit >= bound):
        return bound, True
    return limit, False


def ceiling_of(state: SessionState, key: str) -> int:
    return max(to_units(key, state.settings[f"ceilings.{key}"] or 0), state.approved.get(key, 0))


def managed_bound(state: SessionState, key: str) -> int | None:
    value = state.settings[f"managed.{key}"]
    return None if value is None else to_units(key, value)


def measure(view: View, agent: str = "", *, every: bool = False) -> list[Gauge]:
    """The limits that are on, or `every` one. Session spend is always there."""
    state, now_ms = view.state, view.now_ms
    holds = [hold for hold in guards.holds(view.db, now_ms) if hold.id not in state.flights]
    flights = in_flight(view).values()
    own = sum(flight["cost"] for flight in flights)
    gauges = []
    for key in LIMITS:
        limit, managed = limit_of(state, key, now_ms)
        applies = limit is not None and (key != "subagent_usd" or agent)
        if not (applies or every or key == "session_usd"):
            continue
        resets_ms, used = used_of(view, key, agent)
        if key == "session_output_tokens":
            held = sum(flight["output"] for flight in flights)
        elif key in ("subagent_usd", "subagents_per_step"):
            held = 0
        elif key == "project_month_usd":
            held = own + sum(hold.amount for hold in holds if hold.project == state.project)
        elif key in PERIODS:
            held = own + sum(hold.amount for hold in holds)
        else:
            held = own + sum(hold.amount for hold in holds if hold.root == state.root)
        gauges.append(Gauge(key, limit, used, held, resets_ms, managed))
    return gauges


def used_of(view: View, key: str, agent: str = "") -> tuple[int | None, int]:
    """When a limit resets, and its use: the store's figure or the pin's, whichever is more."""
    began_ms, resets_ms, used = stored(view, key, agent)
    floor_began_ms, floor = view.state.floors.get(key, (0, 0))
    # Not ==, so that a clock set back does not start the period afresh.
    return resets_ms, max(used, floor if floor_began_ms >= began_ms else 0)


def in_flight(view: View) -> dict[str, dict[str, Any]]:
    """This session's unsettled requests. Without the relay, a request's own line settles it."""
    state = view.state
    if state.way == RELAY:
        return state.flights
    return {
        ticket: flight
        for ticket, flight in state.flights.items()
        if not any(
            row.at_ms >= flight["at_ms"]
            for row in charges.latest(view.db, state.session, flight["agent"], 1)
        )
    }


def stored(view: View, key: str, agent: str = "") -> tuple[int, int | None, int]:
    """When a limit's period began, when it resets, and what the store says was used in it."""
    db, state, now_ms = view.db, view.state, view.now_ms
    if key in PERIODS:
        start_ms, end_ms = period_bounds(PERIODS[key], now_ms, view.settings.zone)
        project = state.project if key == "project_month_usd" else None
        return start_ms, end_ms, sums.period(db, start_ms, end_ms, project)
    if key == "step_usd":
        return state.step_ms, None, sums.family_since(db, state.root, state.step_ms, FOREVER_MS)[0]
    if key == "rate_usd_per_min":
        start_ms = now_ms - RATE_WINDOW_MS
        used = sums.family_since(db, state.root, start_ms, now_ms + HOUR_MS)[0]
        own = sum(cost for at_ms, cost in state.burn if start_ms <= at_ms <= now_ms + HOUR_MS)
        return start_ms, now_ms + RATE_WINDOW_MS, max(used, own)
    if key == "subagent_usd":
        used = sums.agent(db, state.session, agent) if agent else 0
        return 0, None, max(used, state.agent_spend.get(agent, 0))
    if key == "subagents_per_step":
        return state.step_ms, None, state.spawns
    column = 0 if key == "session_usd" else 1
    used = sums.family(db, state.root)[column]
    if state.forked_ms:
        used -= sums.family_since(db, state.root, 0, state.forked_ms)[column]
    return 0, None, used


def samples(view: View, loop: str) -> list[Sample]:
    """A loop's last requests: from the pin where it has them, as the store can be wiped."""
    state = view.state
    if state.way == RELAY and loop in state.samples:
        return [Sample(at_ms, model, Usage(*usage)) for at_ms, model, usage in state.samples[loop]]
    agent = None if loop == ANY_LOOP else loop
    rows = charges.latest(view.db, state.session, agent, estimate.SAMPLES)
    return [Sample(row.at_ms, row.model, row.usage) for row in rows]


def note_opening(db: Db, at_ms: int, cost: int) -> None:
    """Remember what a session's first request cost, to estimate the next session's."""
    set_meta(db, "openings", [*get_meta(db, "openings", [])[-2:], [at_ms, cost]])


def next_request(view: View, agent: str = "", model: str = "") -> Estimate:
    if own := samples(view, agent):
        compacted_ms = 0 if agent else view.state.compacted_ms
        if not agent and (view.state.way != RELAY or "" not in view.state.samples):
            compacted_ms = sessions.compacted_ms(view.db, view.state.session)
        return estimate.next_request(
            own, model or own[-1].model, view.prices, view.now_ms, compacted_ms
        )
    if others := samples(view, ANY_LOOP):
        return estimate.first_request(others, model or others[-1].model, view.prices, view.now_ms)
    # A new session: what other sessions' first requests cost today.
    recent = [
        cost
        for at_ms, cost in get_meta(view.db, "openings", [])
        if view.now_ms - at_ms < 24 * HOUR_MS
    ]
    typical = sorted(recent)[(len(recent) - 1) // 2] if recent else 0
    return Estimate(likely=min(typical, DEAREST_OPENING))
