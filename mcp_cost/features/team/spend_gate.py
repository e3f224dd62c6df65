"""Draw model spend on leased slices, and stop when the team's server gives no more."""

from __future__ import annotations

import time

from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.step import Stop
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team import courier, leaving, link, standing, words
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import OPENING, Account
from mcp_cost.features.team.backend import EXCEEDED, REFUSED, Outcome
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger import estimates, gauges
from mcp_cost.money import show_usd
from mcp_cost.store.db import Transaction, is_on_disk

_KEYS = ("team",)


def await_slice(turn: Turn, route: Route, began_s: float) -> bool:
    """With no lock held: wait for the server only if the slices cannot cover the next request.

    Returns whether time ran out first.
    """
    if turn.at(events.SessionStart):
        books.repository(turn, route)  # So that git is not run under the lock.
    if route.problem or not _may_spend(turn):
        return False
    db, need = turn.db, estimates.next_request(turn, turn.agent, turn.event.model).likely or OPENING
    pinned = books.pinned(turn, route) if turn.state.can.remembers else None
    account = pinned if pinned and not pinned.shared else books.load(turn, route)
    if _shortfall(turn, account, need) <= 0 or not is_on_disk(db):
        return False
    known = link.load(db, route.id)
    # In an outage the courier retries by itself, and only a prompt waits for it.
    worth_a_wait = route.fails_closed(turn.settings) or not known.backing_off(turn.now_ms)
    if known.outage and not (turn.at(events.Prompt) and worth_a_wait):
        return False
    asked, must_start = "", bool(known.outage)
    while True:
        with Transaction(db):
            account = books.load(turn, route)
            account.collect(turn.now_ms)
            short = _shortfall(turn, account, need)
            done = short <= 0 or bool(account.refusal and account.refusal["key"] == asked)
            if not done and not account.asked:
                account.ask(short, need, turn.now_ms)
                asked = account.asked
            account.save(turn.now_ms)
        if done:
            return False
        if must_start or rows.any_due(db, route.id, turn.now_ms):
            courier.start(turn, route)
            must_start = False
        if not _answered(turn, route, account.asked, known.failures, began_s):
            return not link.load(db, route.id).outage


def keep_account(turn: Turn, route: Route) -> None:
    # The relay's next event is the request itself.
    if route.problem or (turn.state.can.gates and turn.at(events.ToolResults)):
        return
    account, unattended = books.catch_up(turn, route), leaving.is_unattended(turn)
    resting = bool(turn.stop) or (unattended and turn.at(events.TurnEnd))
    if turn.at(events.SessionEnd):
        account.close(turn.now_ms)
    else:
        # The user may now be away for longer than a slice lasts.
        if turn.at(events.TurnEnd) and not link.load(turn.db, route.id).outage:
            account.settle(give_back=resting and not turn.state.tally.flights)
        # A job may be killed at any moment, and its ledger thrown away.
        elif unattended and route.url and account.owed and not link.load(turn.db, route.id).outage:
            account.report()
        if not resting:
            need = books.memory(turn, route).get("need", OPENING)
            account.renew_ahead(need, _in_flight(turn), turn.now_ms)
    books.save(turn, route, account)


def judge(turn: Turn, route: Route, estimate: Estimate, timed_out: bool) -> Stop | None:
    if route.problem:
        text = f"Stopped: the {route.title} cannot be used. {route.problem}"
        return Stop(_KEYS, text, managed=True)
    # `keep_account` has just brought the pin up to date.
    account, need = books.pinned(turn, route) or books.load(turn, route), estimate.likely or OPENING
    books.memory(turn, route)["need"] = need
    if _shortfall(turn, account, need) <= 0:
        return None
    if refusal := account.refused(turn.now_ms):
        if refusal["code"] == EXCEEDED and route.url and not turn.stop:
            link.add_stop(turn.db, route.id, refusal["key"], account.repository or "")
        return _stop(turn, route, refusal, need)
    known = link.load(turn.db, route.id)
    why = known.outage if is_on_disk(turn.db) else "the ledger cannot be used"
    if not why and timed_out and not (turn.state.can.gates and turn.at(events.Prompt)):
        text = f"Stopped: the {route.title} has not been asked yet, as mcp-cost is still starting."
        return Stop(_KEYS, f"{text}\nYour next prompt tries again.", managed=True)
    if not why:
        return None  # The relay asks again, or a parallel hook took the room and more is coming.
    if route.fails_closed(turn.settings):
        text = (
            f"Stopped: the {route.title} cannot be reached ({why}), and it is set to fail closed."
        )
        return Stop(_KEYS, f"{text}\nYour next prompt tries again.", managed=True)
    tell_of_outage(turn, route, why, known.outage_ms)
    return None


def tell_of_outage(turn: Turn, route: Route, why: str, since_ms: int) -> None:
    if turn.first_time(f"outage:{route.name}:{since_ms}"):
        text = (
            f"The {route.title} cannot be reached ({why}). Work goes on under your local limits, "
            "and is charged when it is back."
        )
        turn.tell_user(text)
        turn.log("error", "team", text)


def settle_at_stop(turn: Turn, route: Route) -> None:
    """No Stop event follows a command hook's refusal, nor a refused prompt."""
    if turn.stop and not route.problem and not turn.state.tally.flights:
        with Transaction(turn.db):
            account = books.load(turn, route)
            account.settle(give_back=True)
            account.save(turn.now_ms)


def _may_spend(turn: Turn) -> bool:
    event = turn.event
    if isinstance(event, events.Prompt):
        return not event.is_own_command
    if turn.stop:
        return False
    if isinstance(event, events.LoopEnd):
        return event.sent_back and not turn.state.can.gates
    return turn.at(events.SideCall, events.Request, events.ToolResults)


def _answered(turn: Turn, route: Route, key: str, failures: int, began_s: float) -> bool:
    """Only the courier finds an outage. One that is slow to start has not asked the server."""
    while time.monotonic() - began_s < turn.state.can.patience_s:
        job = rows.job(turn.db, route.id, key)
        if job is None or job.answer:
            return True
        if link.load(turn.db, route.id).failures > failures:
            return False
        if courier.has_failed(turn, route):
            answer = Outcome(REFUSED, "NO_COURIER", courier.FAILED)._asdict()
            rows.update(turn.db, job._replace(answer=answer, due_ms=None))
        time.sleep(courier.LOOK_EVERY_S)
    return False


def _in_flight(turn: Turn) -> int:
    """With command hooks, a loop's own hold stands for a response that is counted already."""
    flights = gauges.in_flight(turn).values()
    hooks = not turn.state.can.gates
    return sum(f.cost or OPENING for f in flights if not (hooks and f.agent == turn.agent))


def _shortfall(turn: Turn, account: Account, need: int) -> int:
    return need + _in_flight(turn) - account.room(turn.now_ms)


def _stop(turn: Turn, route: Route, refusal: dict[str, Any], need: int) -> Stop:
    text, resets_ms = f"Stopped at the {route.title}: {refusal['why']}.", None
    known = standing.balances(turn, route)
    if refusal["code"] == EXCEEDED and known:
        tightest = min(known, key=lambda row: row.remaining)
        under_way = _in_flight(turn)
        besides = f", on top of {show_usd(under_way)} under way" if under_way else ""
        text = (
            f"Stopped at the {route.title}, {words.standing(tightest, turn.now_ms)}. "
            f"The next request would cost about {show_usd(need)}{besides}."
        )
        resets_ms = tightest.resets_ms
    advice = "No command here lifts a team's budget. Your next prompt asks the server again."
    return Stop(_KEYS, f"{text}\n{advice}", resets_ms, managed=True)
