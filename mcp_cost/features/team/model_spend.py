"""Draw model spend on leased slices: cap, wait or stop when the team's server gives no more."""

from __future__ import annotations

import time
from typing import Any

from mcp_cost.core import events, room, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.team import background, known, outage, outbox, status, words
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team.account import OPENING, PATIENCE_MS, Need, TeamAccount
from mcp_cost.features.team.backend import (
    EXCEEDED,
    FROZEN,
    HELD,
    REFUSED,
    ServerAnswer,
    TeamBalance,
)
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.ledger.db import Transaction, is_on_disk
from mcp_cost.money import USD, show_usd

_KEYS = ("team",)
_ASK_AGAIN_MS = 2000  # Nothing tells us when another machine gives a slice back.
_TRIES_AGAIN = "Your next prompt tries again."


def await_slice(check: Check, budget: SharedBudget, began_s: float) -> bool:
    """With no lock held: wait for the server only if the slices cannot cover the next request.

    Returns whether time ran out first.
    """
    if check.at(events.SessionStart):
        books.repository(check, budget)  # So that git is not run under the lock.
    if not (_may_spend(check) and books.is_billed(check) and is_on_disk(check.db)):
        return False
    db, can, account = check.db, check.state.can, books.current(check, budget)
    if account.shared or not can.remembers:
        account = books.load(check, budget)
    if check.state.queue.waiting:  # `judge` asks for those, and keeps no other loop waiting.
        _is_answered(check, budget, account.asked)
        return False
    need = _need(check, account, facts.of_event(check, check.event))
    if account.room(check.now_ms) >= need.whole:
        return False
    heard = known.load(db, budget.id)
    # In an outage the background process retries by itself, and only a prompt waits for it.
    is_due = not heard.backing_off(check.now_ms) or not outage.has_room(
        check, budget, account, need
    )
    if heard.outage and not (check.at(events.Prompt) and is_due):
        return False
    asked, must_start = "", bool(heard.outage)
    while True:
        with Transaction(db):
            account = books.load(check, budget)
            account.collect(need.in_flight, check.now_ms)
            refused = bool(account.refusal and account.refusal["key"] == asked)
            done = refused or account.room(check.now_ms) >= need.whole
            if not done and not account.asked:
                account.ask(need, check.now_ms, can_wait=can.holds, reachable=not heard.outage)
                asked = account.asked
            account.save(check.now_ms)
        if done:
            return False
        if must_start or outbox.any_due(db, budget.id, check.now_ms):
            background.start(check, budget)
            must_start = False
        if not _await_answer(check, budget, account.asked, heard.failures, began_s):
            return not known.load(db, budget.id).outage


def room_in(check: Check, budget: SharedBudget) -> int | None:
    """What the session's requests may take. None if the budget does not bound them."""
    account = books.current(check, budget)
    have = account.room(check.now_ms)
    if outage.why(check, budget):
        left = outage.remainder(check, budget, account)
        if left.amount is None:
            return None
        have = left.amount - left.held_by_others
    return have - books.beyond_own(check, account)


def judge(
    check: Check, budget: SharedBudget, estimate: Estimate, timed_out: bool
) -> Stop | Wait | None:
    account, can, now_ms = books.current(check, budget), check.state.can, check.now_ms
    need, have = _need(check, account, estimate), account.room(now_ms)
    if not (can.gates and check.at(events.Prompt, events.SideCall)):  # Neither is typical.
        books.memory(check, budget)["last"] = [need.likely, _longest(check, estimate)]
    if outage.why(check, budget):
        return _in_outage(check, budget, account, need)
    if have >= need.whole:
        return None
    if can.holds and not account.has_heard(need, now_ms):
        return _ask(check, budget, need)
    if not (refusal := account.refused(now_ms)):
        # Else its request asks again, or a parallel hook took the room and more is coming.
        is_last_chance = timed_out and not (can.gates and check.at(events.Prompt))
        return _still_starting(budget) if is_last_chance else None
    if can.holds and have < need.fair and refusal["code"] in (EXCEEDED, HELD):
        if need.in_flight:
            return _for_requests(check)
        if refusal["code"] == HELD:
            return _for_others(check, budget, _ASK_AGAIN_MS)
    # With enough, the gate caps it.
    return None if have >= need.least else _stop(check, budget, account, refusal, need)


def _in_outage(
    check: Check, budget: SharedBudget, account: TeamAccount, need: Need
) -> Stop | Wait | None:
    left = outage.remainder(check, budget, account)
    if left.amount is None:
        if not left.is_known and account.room(check.now_ms) < need.whole:
            outage.report_fault(check, budget)
        outage.tell(check, budget, left)
        return None
    have = left.amount - left.held_by_others
    if check.state.can.holds and have < need.fair and (need.in_flight or left.held_by_others):
        return _for_requests(check)
    if have >= need.least:
        outage.tell(check, budget, left)
        return None
    lines = [f"Stopped: {outage.stop_text(check, budget, left)}."]
    lines += [f"The next request {_cost(need, left.amount)}."] * left.is_known
    return Stop(_KEYS, f"{' '.join(lines)}\n{_TRIES_AGAIN}", managed=True)


def _may_spend(check: Check) -> bool:
    event, gates = check.event, check.state.can.gates
    if isinstance(event, events.Prompt):
        return not event.is_own_command
    if check.stop or events.is_early(event):
        return False
    if isinstance(event, events.LoopEnd):
        return event.sent_back and not gates
    # Where each request is gated, it comes next, with its size.
    return check.at(events.SideCall, events.Request) or (check.at(events.ToolResults) and not gates)


def _longest(check: Check, estimate: Estimate) -> int:
    longest = check.event.size.longest
    return estimate.bound(longest) if longest else estimate.worth_sending or OPENING


def _need(check: Check, account: TeamAccount, estimate: Estimate) -> Need:
    bound, was_cut = _longest(check, estimate), check.agent in check.state.tally.cuts
    least = min(estimate.worth_sending or OPENING, bound)
    fair = max(least, estimate.bound(room.roomy(estimate, check.event.size, was_cut)))
    return books.beside_the_rest(check, account, estimate.likely or least, least, fair, bound)


def _ask(check: Check, budget: SharedBudget, need: Need) -> Stop | Wait:
    """Hold the request back until the server has answered."""
    event, state = check.event, check.state
    if not state.queue.lets_pass(event.ticket, new=state.is_new(check.agent)):
        return Wait("")
    account = books.load(check, budget)
    if not account.asked:
        account.ask(need, check.now_ms, can_wait=True)
        books.save(check, budget, account)
    began_ms = event.began_ms if isinstance(event, events.Spend) else None
    waited_ms = check.now_ms - max(account.asked_ms, began_ms or 0)
    if waited_ms > PATIENCE_MS:
        return _still_starting(budget)
    retry_ms = min(max(100, waited_ms // 2), _ASK_AGAIN_MS)
    if account.refusal and account.refusal["code"] == HELD:
        return _for_others(check, budget, retry_ms)
    return Wait(f"Waiting for the {budget.title} to answer", retry_ms)


def _for_requests(check: Check) -> Wait:
    return Wait(wording.waiting_for_holds(len(check.state.tally.flights) or 1), _ASK_AGAIN_MS)


def _for_others(check: Check, budget: SharedBudget, retry_ms: int) -> Wait:
    text = f"Near the end of the {budget.title}: waiting for what other sessions hold"
    return Wait(text, retry_ms, check.now_ms + PATIENCE_MS)


def _await_answer(
    check: Check, budget: SharedBudget, key: str, failures: int, began_s: float
) -> bool:
    """Only the background process finds an outage. One that is slow to start has not asked."""
    while time.monotonic() - began_s < check.state.can.patience_s:
        if _is_answered(check, budget, key):
            return True
        if known.load(check.db, budget.id).failures > failures:
            return False
        time.sleep(background.LOOK_EVERY_S)
    return False


def _is_answered(check: Check, budget: SharedBudget, key: str) -> bool:
    """A background process that cannot start has refused."""
    job = outbox.find(check.db, budget.id, key)
    if job is None or job.answer:
        return True
    if failed := background.has_failed(check, budget):
        outbox.update(
            check.db, job.answered(ServerAnswer(REFUSED, "NO_PROCESS", background.FAILED))
        )
    return failed


def unusable(budget: SharedBudget) -> Stop:
    return Stop(
        _KEYS, f"Stopped: the {budget.title} cannot be used. {budget.problem}", managed=True
    )


def _still_starting(budget: SharedBudget) -> Stop:
    text = f"Stopped: the {budget.title} has not been asked yet, as mcp-cost is still starting."
    return Stop(_KEYS, f"{text}\n{_TRIES_AGAIN}", managed=True)


def _stop(
    check: Check, budget: SharedBudget, account: TeamAccount, refusal: dict[str, Any], need: Need
) -> Stop:
    heard, code = known.load(check.db, budget.id), refusal["code"]
    lines, resets_ms = [f"Stopped at the {budget.title}: {refusal['why']}."], None
    remedy = f"unfreeze {budget.name}" if code == FROZEN else ""
    if code == EXCEEDED and budget.url and not (check.stop or events.is_optional(check.event)):
        about = ("stop", refusal["key"], account.repository or "")
        outbox.note(check.db, budget.id, f"{refusal['key']}.stop", *about)
    if code == EXCEEDED and (rows := status.balances(check, budget)):
        row = min(rows, key=lambda row: row.remaining)
        figures, cost = words.standing(row, check.now_ms), _cost(need, row.remaining)
        lines = [f"Stopped at the {budget.title}, {figures}. The next request {cost}."]
        resets_ms, remedy = row.resets_ms, _increase(budget, row, heard.role, need)
    if check.agent in check.state.tally.cuts:
        lines.append(wording.WAS_CUT)
    if code == EXCEEDED and check.event.size.fixed and check.state.can.shorter:
        lines.append(check.state.can.shorter)
    ask = f"Ask {heard.contact or 'its owner'}" if budget.url else "Ask its operator"
    ask += f" to run: mcp-cost team {remedy}" if remedy and budget.url else "."
    lines.append(f"No command of yours lifts this. {_TRIES_AGAIN} {ask}")
    return Stop(_KEYS, "\n".join(lines), resets_ms, managed=True)


def _cost(need: Need, left: int) -> str:
    cost = f"would cost about {show_usd(need.likely)}"
    if need.in_flight:
        return f"{cost}, on top of {show_usd(need.in_flight)} under way"
    return f"could cost up to {show_usd(need.least)}" if need.likely <= left else cost


def _increase(budget: SharedBudget, row: TeamBalance, role: str, need: Need) -> str:
    """A quarter more, or enough for the next request. It replaces any increase in force."""
    import shlex  # Only a stop needs it.

    kind, _, period = row.scope.rpartition("_")
    whose = f" --{kind} {shlex.quote(row.repository or role)}" if kind else ""
    more = row.increase + max((row.limit or 0) // 4, need.whole - row.remaining)
    return f"increase {budget.name}{whose} --{period}-usd {-(-more // USD)}"
