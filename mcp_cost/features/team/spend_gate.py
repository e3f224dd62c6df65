"""Draw model spend on leased slices: cap, wait or stop when the team's server gives no more."""

from __future__ import annotations

import time
from typing import Any

from mcp_cost.core import events, room, wording
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team import courier, leaving, link, standing, words
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import PATIENCE_MS, Account
from mcp_cost.features.team.backend import EXCEEDED, HELD, REFUSED, Outcome
from mcp_cost.features.team.routes import Route
from mcp_cost.features.team.slices import OPENING, Need
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.ledger.db import Transaction, is_on_disk
from mcp_cost.money import show_usd

_KEYS = ("team",)
_ASK_AGAIN_MS = 2000  # Nothing tells us when another machine gives a slice back.


def await_slice(check: Check, route: Route, began_s: float) -> bool:
    """With no lock held: wait for the server only if the slices cannot cover the next request.

    Returns whether time ran out first.
    """
    if check.at(events.SessionStart):
        books.repository(check, route)  # So that git is not run under the lock.
    if route.problem or not _may_spend(check) or not is_on_disk(check.db):
        return False
    db, can = check.db, check.state.can
    pinned = books.pinned(check, route) if can.remembers else None
    account = pinned if pinned and not pinned.shared else books.load(check, route)
    if check.state.queue.waiting:  # `judge` asks for those, and keeps no other loop waiting.
        _is_answered(check, route, account.asked)
        return False
    need = _need(check, account, facts.of_event(check, check.event))
    if account.room(check.now_ms) >= need.whole:
        return False
    known = link.load(db, route.id)
    # In an outage the courier retries by itself, and only a prompt waits for it.
    worth_a_wait = route.fails_closed(check.settings) or not known.backing_off(check.now_ms)
    if known.outage and not (check.at(events.Prompt) and worth_a_wait):
        return False
    asked, must_start = "", bool(known.outage)
    while True:
        with Transaction(db):
            account = books.load(check, route)
            account.collect(need.in_flight, check.now_ms)
            heard = bool(account.refusal and account.refusal["key"] == asked)
            done = heard or account.room(check.now_ms) >= need.whole
            if not done and not account.asked:
                account.ask(need, check.now_ms, can_wait=can.holds, reachable=not known.outage)
                asked = account.asked
            account.save(check.now_ms)
        if done:
            return False
        if must_start or rows.any_due(db, route.id, check.now_ms):
            courier.start(check, route)
            must_start = False
        if not _answered(check, route, account.asked, known.failures, began_s):
            return not link.load(db, route.id).outage


def keep_account(check: Check, route: Route) -> None:
    # The relay's next event is the request itself.
    if route.problem or (check.state.can.gates and check.at(events.ToolResults)):
        return
    account, unattended = books.catch_up(check, route), leaving.is_unattended(check)
    if check.at(events.SessionEnd):
        account.close(check.now_ms)
        books.save(check, route, account)
        return
    likely, bound = books.memory(check, route).get("last", (OPENING, OPENING))
    need = _beside_the_rest(check, account, likely, likely, likely, bound)
    leaving.follow_turns(check, route)
    done = leaving.is_done(check, route)
    ended = done or check.at(events.TurnEnd)
    # A tool may run for longer than other sessions will wait, and subagents' shares outlast them.
    in_the_way = account.scarce or account.room(check.now_ms) > need.whole + 2 * need.spare
    between = check.at(events.Response) and (check.stop or in_the_way)
    resting = not need.in_flight and (ended or between)
    # A job may be killed at any moment, and its ledger thrown away. Sessions that wait for this
    # one's slices must see that it is at work.
    reporting = account.owed and (ended or (route.url and (unattended or account.scarce)))
    if (resting or reporting) and not link.load(check.db, route.id).outage:
        (account.rest if resting else account.report)()
    if not (check.stop or done):
        account.renew_ahead(need, check.now_ms)
    books.save(check, route, account)


def room_in(check: Check, route: Route) -> int | None:
    """None in an outage through which work goes on."""
    if route.problem:
        return None
    account = _account(check, route)
    binds = route.fails_closed(check.settings) or account.refused(check.now_ms)
    if not binds and _outage(check, route):
        return None
    return account.room(check.now_ms) - books.beyond_own(check, account)


def judge(check: Check, route: Route, estimate: Estimate, timed_out: bool) -> Stop | Wait | None:
    if route.problem:
        text = f"Stopped: the {route.title} cannot be used. {route.problem}"
        return Stop(_KEYS, text, managed=True)
    account, can = _account(check, route), check.state.can
    need, have = _need(check, account, estimate), account.room(check.now_ms)
    if not (can.holds and check.at(events.Prompt, events.SideCall)):  # Neither is typical.
        books.memory(check, route)["last"] = [need.likely, _longest(check, estimate)]
    if have >= need.whole:
        return None
    outage, refusal = _outage(check, route), account.refused(check.now_ms)
    if can.holds and not outage and not account.has_heard(need, check.now_ms):
        return _ask(check, route, need)
    if not (refusal or outage):
        # Else the relay asks again, or a parallel hook took the room and more is coming.
        is_last_chance = timed_out and not (can.gates and check.at(events.Prompt))
        return _still_starting(route) if is_last_chance else None
    if not refusal and not route.fails_closed(check.settings):
        tell_of_outage(check, route, outage, link.load(check.db, route.id).outage_ms)
        return None
    code = refusal["code"] if refusal else EXCEEDED
    if can.holds and have < need.fair and code in (EXCEEDED, HELD):
        if need.in_flight:
            return Wait(
                wording.waiting_for_holds(len(check.state.tally.flights) or 1), _ASK_AGAIN_MS
            )
        if code == HELD and not outage:
            return _for_others(check, route, _ASK_AGAIN_MS)
    if have >= need.least:
        return None  # The gate caps it.
    if refusal:
        return _stop(check, route, account, refusal, need)
    text = f"Stopped: the {route.title} cannot be reached ({outage}), and it is set to fail closed."
    return Stop(_KEYS, f"{text}\nYour next prompt tries again.", managed=True)


def tell_of_outage(check: Check, route: Route, why: str, since_ms: int) -> None:
    if check.first_time(f"outage:{route.name}:{since_ms}"):
        text = (
            f"The {route.title} cannot be reached ({why}). Work goes on under your local limits, "
            "and is charged when it is back."
        )
        check.tell_user(text)
        check.log("error", "team", text)


def settle_at_stop(check: Check, route: Route) -> None:
    """No Stop event follows a command hook's refusal, nor a refused prompt."""
    if check.stop and not route.problem and not check.state.tally.flights:
        with Transaction(check.db):
            account = books.load(check, route)
            account.rest()
            account.save(check.now_ms)


def _may_spend(check: Check) -> bool:
    event = check.event
    if isinstance(event, events.Prompt):
        return not event.is_own_command
    if check.stop or events.is_early(event):
        return False
    if isinstance(event, events.LoopEnd):
        return event.sent_back and not check.state.can.gates
    # The relay's next event is the request itself, with its size.
    results = check.at(events.ToolResults) and not check.state.can.holds
    return results or check.at(events.SideCall, events.Request)


def _account(check: Check, route: Route) -> Account:
    """For reading. `keep_account` has just brought the pin up to date."""
    return books.pinned(check, route) or books.load(check, route)


def _outage(check: Check, route: Route) -> str:
    return (
        link.load(check.db, route.id).outage
        if is_on_disk(check.db)
        else "the ledger cannot be used"
    )


def _size(check: Check) -> events.Size:
    """All zero unless the request can be capped."""
    return check.event.size if isinstance(check.event, events.Spend) else events.Size()


def _longest(check: Check, estimate: Estimate) -> int:
    longest = _size(check).longest
    return estimate.bound(longest) if longest else estimate.likely or OPENING


def _need(check: Check, account: Account, estimate: Estimate) -> Need:
    size, bound = _size(check), _longest(check, estimate)
    least = min(estimate.worth_sending or OPENING, bound)
    fair = estimate.bound(room.roomy(estimate, size, check.agent in check.state.tally.cuts))
    return _beside_the_rest(
        check, account, estimate.likely or least, least, max(least, fair), bound
    )


def _beside_the_rest(
    check: Check, account: Account, likely: int, least: int, fair: int, bound: int
) -> Need:
    in_flight, state = books.in_flight(check, account), check.state
    # The gate gives no loop more than an equal share.
    shares = bound * len(state.step.at_work(check.now_ms)) if state.can.holds else 0
    whole = max(in_flight + bound, books.beyond_own(check, account) + shares)
    return Need(in_flight + least, min(in_flight + fair, whole), whole, in_flight, likely)


def _ask(check: Check, route: Route, need: Need) -> Stop | Wait:
    """Hold the request back until the courier has the server's answer."""
    event = check.event
    assert isinstance(event, events.Spend)
    if not check.state.queue.lets_pass(event.ticket):
        return Wait("")
    account = books.load(check, route)
    if not account.asked:
        account.ask(need, check.now_ms, can_wait=True)
        books.save(check, route, account)
    waited_ms = check.now_ms - max(account.asked_ms, event.began_ms or 0)
    if waited_ms > PATIENCE_MS:
        return _still_starting(route)
    retry_ms = min(max(100, waited_ms // 2), _ASK_AGAIN_MS)
    if account.refusal and account.refusal["code"] == HELD:
        return _for_others(check, route, retry_ms)
    return Wait(f"Waiting for the {route.title} to answer", retry_ms)


def _for_others(check: Check, route: Route, retry_ms: int) -> Wait:
    text = f"Near the end of the {route.title}: waiting for what other sessions hold"
    return Wait(text, retry_ms, check.now_ms + PATIENCE_MS)


def _answered(check: Check, route: Route, key: str, failures: int, began_s: float) -> bool:
    """Only the courier finds an outage. One that is slow to start has not asked the server."""
    while time.monotonic() - began_s < check.state.can.patience_s:
        if _is_answered(check, route, key):
            return True
        if link.load(check.db, route.id).failures > failures:
            return False
        time.sleep(courier.LOOK_EVERY_S)
    return False


def _is_answered(check: Check, route: Route, key: str) -> bool:
    """A courier that cannot start has refused."""
    job = rows.job(check.db, route.id, key)
    if job is None or job.answer:
        return True
    if failed := courier.has_failed(check, route):
        answer = Outcome(REFUSED, "NO_COURIER", courier.FAILED)._asdict()
        rows.update(check.db, job._replace(answer=answer, due_ms=None))
    return failed


def _still_starting(route: Route) -> Stop:
    text = f"Stopped: the {route.title} has not been asked yet, as mcp-cost is still starting."
    return Stop(_KEYS, f"{text}\nYour next prompt tries again.", managed=True)


def _stop(
    check: Check, route: Route, account: Account, refusal: dict[str, Any], need: Need
) -> Stop:
    lines, resets_ms = [f"Stopped at the {route.title}: {refusal['why']}."], None
    is_news = route.url and not (check.stop or events.is_optional(check.event))
    if refusal["code"] == EXCEEDED and is_news:
        link.add_stop(check.db, route.id, refusal["key"], account.repository or "")
    if refusal["code"] == EXCEEDED and (known := standing.balances(check, route)):
        tightest = min(known, key=lambda row: row.remaining)
        cost = f"would cost about {show_usd(need.likely)}"
        if need.in_flight:
            cost += f", on top of {show_usd(need.in_flight)} under way"
        elif need.likely <= tightest.remaining:
            cost = f"could cost up to {show_usd(need.least)}"
        figures = words.standing(tightest, check.now_ms)
        lines = [f"Stopped at the {route.title}, {figures}. The next request {cost}."]
        resets_ms = tightest.resets_ms
    if check.agent in check.state.tally.cuts:
        lines.append(wording.WAS_CUT)
    lines.append("No command here lifts a team's budget. Your next prompt asks the server again.")
    return Stop(_KEYS, "\n".join(lines), resets_ms, managed=True)
