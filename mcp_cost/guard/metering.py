"""Hold a request's estimate, then replace the hold with what the relay saw it cost.

`state.run` holds this process's totals:
    since_ms  when it began
    total     Claude Code's own total at the last report
    growth    how far that total has grown since
    listed    what the responses we saw come to at list prices
    excess    the rest of the growth: side calls, and responses cut short
"""

from __future__ import annotations

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.decide import Estimate
from mcp_cost.core.estimate import SAMPLES
from mcp_cost.core.limits import RATE_WINDOW_MS
from mcp_cost.fields import text_of
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger import booking, gauges, reconcile
from mcp_cost.meter.usage import Usage, count, read_usage
from mcp_cost.money import MAX_USD, microcents
from mcp_cost.store import guards, totals
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import set_meta

HOLD_MS = 15 * MINUTE_MS  # Longer than Claude Code lets a request run.
_FLOORED = (
    *("step_usd", "session_usd", "day_usd", "week_usd", "month_usd", "project_month_usd"),
    "session_output_tokens",
)


def hold(turn: Turn, ticket: str, agent: str, estimate: Estimate, model: str) -> None:
    state = turn.state
    state.flights[ticket] = {
        "agent": agent,
        "model": model,
        "at_ms": turn.now_ms,
        "total": state.run.get("total", 0),
        "guess": not estimate.certain,
    }
    _size_hold(turn, ticket, estimate)


def release(turn: Turn, ticket: str) -> dict[str, Any] | None:
    guards.drop_hold(turn.db, ticket)
    return turn.state.flights.pop(ticket, None)


def release_expired(turn: Turn) -> None:
    for ticket, flight in list(turn.state.flights.items()):
        if abs(turn.now_ms - flight["at_ms"]) > HOLD_MS:
            release(turn, ticket)


def settle(turn: Turn) -> None:
    state, ticket, raw = turn.state, turn.text("ticket"), turn.mapping("response")
    flight = release(turn, ticket) or {}
    usage, model = read_usage(raw), text_of(raw, "model", 200)
    if not any(usage):
        return
    # Dated when it was admitted, so that its transcript line is never the earlier of the two.
    began_ms = turn.event.get("began_ms")
    at_ms = flight.get("at_ms") or (began_ms if isinstance(began_ms, int) else turn.now_ms)
    at_ms = max(at_ms, state.run.get("since_ms", 0))  # It may have begun before a /clear.
    own = gauges.samples(turn, turn.agent)
    requested = flight.get("model") or model
    usage = _with_surcharges(turn, requested, usage, flight, own[-1].usage if own else usage)
    price = turn.prices.price(model, usage, at_ms)
    if not gauges.samples(turn, gauges.ANY_LOOP):
        gauges.note_opening(turn.db, at_ms, price.cost)
    for loop in (turn.agent, gauges.ANY_LOOP):
        past = [list(sample) for sample in gauges.samples(turn, loop)]
        state.samples[loop] = [*past, [at_ms, model, usage]][-SAMPLES:]
    listed = booking.list_price(turn.prices, model, requested, usage, at_ms)
    place = (state.session, turn.agent, state.project, at_ms, model)
    row = Charge(ticket, 0, "request", *place, **usage._asdict(), context=usage.prompt)
    booking.book_relayed(
        turn.db, row._replace(cost=price.cost, list_cost=listed, priced=price.known)
    )
    if state.run:
        state.run["listed"] += listed
    if turn.agent:
        state.agent_spend[turn.agent] = state.agent_spend.get(turn.agent, 0) + price.cost
    _raise_floors(turn, price.cost, usage.output)
    # Subagents that started together were guessed at. Now there is something to go by.
    for other, waiting in state.flights.items():
        if waiting["guess"]:
            estimate = gauges.next_request(turn, waiting["agent"], waiting["model"])
            if estimate.likely > waiting["cost"]:
                _size_hold(turn, other, estimate)


def take_reading(turn: Turn) -> None:
    """Take in Claude Code's own figures, which the relay sends with most events."""
    state, reading = turn.state, turn.mapping("session_usage")
    if isinstance(context := reading.get("context"), dict):
        state.context_tokens = count(context.get("tokens")) or None
        state.context_window = count(context.get("window")) or None
    if turn.name == "Response" and turn.mapping("response"):
        windows = reading.get("rateLimits") or ()
        subscriber = any(window.get("kind") in ("five_hour", "seven_day") for window in windows)
        if subscriber != state.subscriber:
            state.subscriber = subscriber
            set_meta(turn.db, "subscriber", subscriber)
    total = _cli_total(turn)
    if total is None:
        return
    if not state.run:
        # Whatever the total already holds belongs to earlier runs, or to a fork's parent.
        state.run = {"since_ms": turn.now_ms, "total": total, "growth": 0, "listed": 0, "excess": 0}
    run = state.run
    if turn.now_ms < run["since_ms"]:  # The clock went back, and the run's lines will with it.
        totals.set_run(turn.db, state.session, run["since_ms"], 0, turn.now_ms)
        run["since_ms"] = turn.now_ms
        record_run(turn, reconciled=True)
    run["growth"] += max(0, total - run["total"])
    run["total"] = total
    # A response still in flight may be in the total already. Its hold stands for it.
    unexplained = run["growth"] - run["listed"]
    in_flight = sum(flight["cost"] for flight in state.flights.values())
    excess = min(unexplained, max(run["excess"], unexplained - in_flight))
    excess = excess if excess > reconcile.NOISE else 0
    change, run["excess"] = excess - run["excess"], excess
    if change:
        _raise_floors(turn, change, 0)
    if change or turn.name == "Response":
        record_run(turn, reconciled=bool(change))


def record_run(turn: Turn, *, reconciled: bool) -> None:
    if run := turn.state.run:
        growth = min(run["growth"], run["listed"] + run["excess"])
        totals.set_run(turn.db, turn.state.session, run["since_ms"], growth, turn.now_ms)
        if reconciled:
            reconcile.reconcile(turn.db, turn.state.session)


def pin_totals(turn: Turn) -> None:
    """Remember what the store says, so that no later edit to it can bring a total down."""
    state = turn.state
    for key in _FLOORED:
        if key == "session_usd" or gauges.limit_of(state, key, turn.now_ms)[0] is not None:
            began_ms, _, used = gauges.stored(turn, key)
            if state.floors.get(key, (-1,))[0] < began_ms:
                state.floors[key] = [began_ms, 0]
            # With a request in flight, the store may hold a line that `settle` is about to add.
            if not state.flights:
                state.floors[key][1] = max(state.floors[key][1], used)


def _size_hold(turn: Turn, ticket: str, estimate: Estimate) -> None:
    state = turn.state
    flight = state.flights[ticket]
    flight.update(cost=estimate.likely, output=estimate.output)
    place = (state.root, state.session, state.project)
    guards.put_hold(
        turn.db, guards.Hold(ticket, *place, estimate.likely, flight["at_ms"] + HOLD_MS)
    )


def _raise_floors(turn: Turn, cost: int, output: int) -> None:
    state = turn.state
    for key, floor in state.floors.items():
        floor[1] += output if key == "session_output_tokens" else cost
    # Ten-second steps keep the pin small.
    at_ms = turn.now_ms - turn.now_ms % 10_000
    state.burn = [entry for entry in state.burn if abs(at_ms - entry[0]) <= RATE_WINDOW_MS]
    if state.burn and state.burn[-1][0] == at_ms:
        state.burn[-1][1] += cost
    else:
        state.burn.append([at_ms, cost])


def _cli_total(turn: Turn) -> int | None:
    cost = turn.mapping("session_usage").get("cost")
    usd = cost.get("usd") if isinstance(cost, dict) else None
    return microcents(usd) if isinstance(usd, (int, float)) and 0 <= usd <= MAX_USD else None


def _with_surcharges(
    turn: Turn, model: str, usage: Usage, flight: dict[str, Any], last: Usage
) -> Usage:
    """The relay is not told of fast mode or US inference, but they show in the CLI's total."""
    charged = (_cli_total(turn) or 0) - flight.get("total", 0)
    for fast, us in ((False, False), (True, False), (False, True), (True, True)):
        candidate = usage._replace(fast=fast, us=us)
        if abs(turn.prices.price(model, candidate, turn.now_ms).list_cost - charged) <= 2:
            return candidate
    return usage._replace(fast=last.fast, us=last.us)
