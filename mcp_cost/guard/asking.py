"""More for a session: from a person who is asked, or for the model up to a ceiling."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcp_cost.core import binding, periods, wording
from mcp_cost.core.events import Spend
from mcp_cost.core.limits import AGENT, LIMITS, MONEY, OUTPUT, SHARE, SPAWNS
from mcp_cost.core.periods import CALENDAR
from mcp_cost.core.queue import ANSWER_POLL_MS, STOP_HERE, Question
from mcp_cost.core.standing import Gauge, span
from mcp_cost.core.step import Stop
from mcp_cost.core.usage import Usage
from mcp_cost.core.wording import AFRESH, NO_LIMIT
from mcp_cost.errors import UserError
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import Check, News, View
from mcp_cost.ledger import decisions, guards, sums
from mcp_cost.ledger.db import Transaction
from mcp_cost.money import dollars, microcents, parse_amount, show_usd
from mcp_cost.text import plural, printable

# Nobody reads a dialog this fast. A quicker answer is keys that were meant for the prompt.
_READING_MS = 800
_MOST_TIMES = 4


def with_details(check: Check, question: Question, breached: Sequence[Gauge]) -> Question:
    """Add what only the ledger and the features know."""
    if AFRESH in question.options and any(listeners.gather("hands_over", check)):
        return question._replace(options=(*question.options[:-1], f"{AFRESH} with a handoff"))
    gauge = next((gauge for gauge in breached if gauge.key in question.keys), None)
    *above, running, last = question.text.split("\n") if gauge else ("", "")
    spent = _spent_on(check, gauge) if gauge else ""
    return question._replace(text="\n".join([*above, spent, running, last])) if spent else question


def put(check: Check, question: Question) -> None:
    """The request goes on asking meanwhile, as the answer may come from another terminal."""
    state, key = check.state, _key(question)
    check.answer.wait_ms = ANSWER_POLL_MS
    if state.can.asks:
        check.answer.question = question
    elif not state.can.mute:
        tell_how_to_answer(check, question)
    if question.times == 1:
        first_line = question.text.partition("\n")[0]
        check.log("ask", key, first_line)
        check.news = News("asking", key, first_line)


def tell_how_to_answer(check: Check, question: Question) -> None:
    why = question.text.rpartition("\n")[0] or question.text
    command = f"mcp-cost extend --session {check.state.session}"
    check.tell_user(f"{why}\nThis request waits. To go on, run `{command}` in a terminal.")


def take_answer(check: Check, event: Spend) -> bool:
    """Returns whether the event is to be weighed again. If not, it is answered already."""
    choice = event.choice = event.choice or STOP_HERE
    question = check.state.queue.take_question(event.ticket)
    if question is None:
        return True
    if choice != STOP_HERE and check.now_ms - question.asked_ms < _READING_MS:
        choice = ""
    keys, amount = _amount(question, choice)
    if not amount and choice not in question.options:
        if question.times < _MOST_TIMES:
            again = question._replace(times=question.times + 1, asked_ms=check.now_ms)
            check.state.queue.ask(again)
            put(check, again)
            return False
        choice = STOP_HERE
    event.choice = choice
    _act_on(check, question._replace(keys=tuple(keys) or question.keys), choice, amount)
    if question.about and choice != question.options[1] and _key(question) != wording.ON_ERROR:
        check.answer.refuse = "Nothing was sent."
        if choice.startswith(AFRESH):
            listeners.gather("start_afresh", check)
            check.answer.afresh = True
        elif question.about == wording.CREDITS:
            check.halt(Stop((wording.CREDITS,), wording.NO_CREDITS))
        return False
    return True


def answer_from_outside(check: Check, amount: int | None = None) -> bool:
    """A person says yes from another terminal. Returns whether a question was open."""
    queue = check.state.queue
    question = queue.question and queue.take_question(queue.question.ticket)
    if question:
        more = (amount or question.amount) if question.keys else 0
        _act_on(check, question, question.options[1], more)
    return bool(question)


def _act_on(check: Check, question: Question, choice: str, amount: int) -> None:
    said = f"add {wording.show_more(question.keys, amount)}" if amount else choice.lower()
    check.log("answer", _key(question), f"Asked, and the answer was: {said}.", "user")
    if amount:
        extend(check, question.keys, amount)
    elif choice == NO_LIMIT:
        totals = (
            key
            for key, row in LIMITS.items()
            if row.unit != SPAWNS and row.scope != AGENT and row.period != periods.WINDOW
        )
        named = check.settings.budget_limits()
        check.state.overrides.lift((*question.keys, *totals, *named), check.state.step.step_ms)
    elif choice == question.options[1]:
        check.state.queue.agree(question.about)


def _key(question: Question) -> str:
    """For the log."""
    about = question.about.partition(":")[0]
    if about in (wording.COLD_CACHE, wording.CREDITS):
        return about
    return question.keys[0] if question.keys else wording.ON_ERROR


def _amount(question: Question, choice: str) -> tuple[Sequence[str], int]:
    """The limits to raise, and by how much."""
    if not question.keys or choice in (STOP_HERE, NO_LIMIT):
        return (), 0
    if choice == question.options[1]:
        return question.keys, question.amount
    try:
        return read_amount(choice, question.keys)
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
    for gauge in facts.measure(check):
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
        entry = decisions.LogEntry(view.now_ms, view.state.session, "grant", actor, ask.key, text)
        decisions.record(view.db, entry)


def question(ask: Ask, amount: int, reason: str) -> str:
    """The dialog's text. The guard reads its first line to learn what the user agreed to."""
    wanted = LIMITS[ask.key].from_units(ask.wanted)
    figure = f"{wanted:.0f}" if LIMITS[ask.key].unit != MONEY else f"${wanted:.2f}"
    return (
        f"Raise {ask.key} to {figure} for this session?\n"
        f"It is {LIMITS[ask.key].show(ask.limit or 0)} now. The model asks for "
        f'${dollars(amount):.2f} more, and says: "{printable(reason, 300)}"'
    )


def read_question(message: str) -> tuple[str, int] | None:
    found = re.match(r"Raise (\w+) to \$?(\d{1,12}(?:\.\d\d)?) for this session\?\n", message)
    if not found or found[1] not in LIMITS:
        return None
    return found[1], LIMITS[found[1]].to_units(float(found[2]))
