"""Put a limit, or the price of a cold cache, to the person who is there; and act on the answer."""

from __future__ import annotations

from collections.abc import Sequence

from mcp_cost.core import periods, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Spend
from mcp_cost.core.limits import AGENT, LIMITS, SPAWNS
from mcp_cost.core.queue import Question
from mcp_cost.core.standing import Gauge, need, span
from mcp_cost.errors import UserError
from mcp_cost.guard import grants, listeners
from mcp_cost.guard.check import Check
from mcp_cost.ledger import sums
from mcp_cost.money import USD, show_usd
from mcp_cost.text import plural, printable

STOP = "Stop here"
_NO_LIMIT = "No limit for this step"
_SEND, _AFRESH = "Send it anyway", "Start afresh"
# Nobody reads a dialog this fast. A quicker answer is keys that were meant for the prompt.
_READING_MS = 800
_MOST_TIMES = 4


def about_limit(check: Check, event: Spend, breached: Sequence[Gauge], estimate: Estimate) -> bool:
    """Open the dialog, unless no answer could let the request go. Returns whether it opened."""
    gauges = [gauge for gauge in breached if gauge.row.scope != AGENT]
    running = len(check.state.step.at_work(check.now_ms))
    amount = USD * wording.sensible_usd(gauges, estimate, max(1, running))
    if check.agent in check.state.tally.cuts:  # Enough that the next answer is not cut too.
        amount = max(amount, USD * (estimate.bound(event.size.longest) // USD + 1))
    bounded = [(gauge, gauge.bound) for gauge in gauges if gauge.bound is not None]
    for gauge, bound in bounded:
        if gauge.used + gauge.held + need(gauge, estimate) > bound:
            return False
        if not gauge.row.is_whole:
            amount = min(amount, bound - max(gauge.limit or 0, gauge.used))
    keys = tuple(gauge.key for gauge in gauges)
    lines = [f"At the {g.row.title} limit: {wording.standing(g, estimate)}." for g in gauges]
    lines += [_spent_on(check, gauges[0]), f"Running: {_running(running)}."]
    lines.append(f"Go on? To add another amount, type it in {wording.unit_to_type(keys)}.")
    shown = wording.show_more(keys, amount)
    options = (STOP, f"Add {shown} and go on", *([] if bounded else [_NO_LIMIT]))
    _put(check, Question(event.ticket, keys, "\n".join(filter(None, lines)), options, amount))
    return True


def about_cold_cache(check: Check, event: Spend, text: str) -> None:
    afresh = _AFRESH + " with a handoff" * any(
        listeners.ask(check, lambda listener: listener.hands_over(check))
    )
    _put(check, Question(event.ticket, (), f"{text} Send it?", (STOP, _SEND, afresh)))


def take_answer(check: Check, event: Spend) -> bool:
    """Returns whether the event is to be weighed again. If not, it is answered already."""
    question = check.state.queue.take_question(event.ticket)
    if question is None:
        return True
    choice = event.choice or STOP
    if choice != STOP and check.now_ms - question.asked_ms < _READING_MS:
        choice = ""
    keys, amount = _amount(question, choice)
    if not amount and choice not in question.options:
        if question.times < _MOST_TIMES:
            _put(check, question._replace(times=question.times + 1))
            return False
        choice = STOP
    event.choice = choice
    said = f"add {wording.show_more(keys, amount)}" if amount else choice.lower()
    key = question.keys[0] if question.keys else "cold_cache"
    check.log("answer", key, f"Asked, and the answer was: {said}.", "user")
    if amount:
        grants.extend(check, keys, amount)
    elif choice == _NO_LIMIT:
        totals = (
            key
            for key, row in LIMITS.items()
            if row.unit != SPAWNS and row.scope != AGENT and row.period != periods.WINDOW
        )
        check.state.overrides.lift((*question.keys, *totals), check.state.step.step_ms)
    elif not question.keys and choice != _SEND:
        check.answer.refuse = "Nothing was sent."
        if choice.startswith(_AFRESH):
            listeners.ask(check, lambda listener: listener.before_fresh_start(check))
            check.answer.afresh = True
        return False
    return True


def was_told_to_send(event: Spend) -> bool:
    return event.answered and event.choice == _SEND


def _put(check: Check, question: Question) -> None:
    check.answer.question = question = question._replace(asked_ms=check.now_ms)
    check.state.queue.ask(question)


def _amount(question: Question, choice: str) -> tuple[Sequence[str], int]:
    """The limits to raise, and by how much."""
    if not question.keys or choice in (STOP, _NO_LIMIT):
        return (), 0
    if choice == question.options[1]:
        return question.keys, question.amount
    try:
        return grants.read_amount(choice, question.keys)
    except UserError:
        return (), 0


def _spent_on(check: Check, gauge: Gauge) -> str:
    rows = sums.by_loop(check.db, check.state.root, span(check.state, gauge.row, check.now_ms)[0])
    items = [(_loops(kind, count), cost) for kind, count, cost in rows]
    if gauge.row.period in periods.CALENDAR:
        items.append(("other sessions", gauge.used - sum(cost for _, cost in items)))
    largest = sorted((item for item in items if item[1] > 0), key=lambda item: -item[1])[:4]
    listed = ", ".join(f"{show_usd(cost)} on {name}" for name, cost in largest)
    return listed and f"Spent: {listed}."


def _loops(kind: str | None, count: int) -> str:
    if kind is None:
        return "the main conversation"
    return plural(count, f"{printable(kind, 40)} subagent".strip())


def _running(subagents: int) -> str:
    return plural(subagents, "subagent") if subagents else "the main conversation alone"
