"""Draw model spend on leased slices, and stop when the team's server gives no more."""

from __future__ import annotations

import os
import time

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core import events
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.step import Stop
from mcp_cost.features.team import courier, link
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import OPENING, Account
from mcp_cost.features.team.backend import EXCEEDED, UNREACHABLE, Outcome
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger import gauges
from mcp_cost.money import show_usd
from mcp_cost.store.db import Transaction, is_on_disk

_BEFORE_A_REQUEST = (events.Prompt, events.ToolResults)
_TRANSCRIPT_READ = (events.SessionStart, events.TurnEnd, events.SessionEnd)
_KEYS = ("team",)


def await_slice(turn: Turn, route: Route, began_s: float) -> None:
    """With no lock held: wait for the server only if the slices cannot cover the next request."""
    if route.problem or not _may_spend(turn):
        return
    db, need = turn.db, gauges.next_request(turn, turn.agent, turn.event.model).likely or OPENING
    pinned = _pinned(turn, route) if turn.state.can.remembers else None
    account = pinned if pinned and not pinned.shared else _account(turn, route)
    if _shortfall(turn, account, need) <= 0 or not is_on_disk(db):
        return
    known = link.load(db, route.id)
    # In an outage the courier retries by itself, and only a prompt waits for it.
    worth_a_wait = route.fails_closed(turn.settings) or not known.backing_off(turn.now_ms)
    if known.outage and not (turn.at(events.Prompt) and worth_a_wait):
        return
    asked, must_start = "", bool(known.outage)
    while True:
        with Transaction(db):
            account = _account(turn, route)
            account.collect(turn.now_ms)
            short = _shortfall(turn, account, need)
            done = short <= 0 or bool(account.refusal and account.refusal["key"] == asked)
            if not done and not account.asked:
                account.ask(short, need, turn.now_ms)
                asked = account.asked
            account.save(turn.now_ms)
        if done:
            return
        if must_start or rows.any_due(db, route.id, turn.now_ms):
            courier.start(turn, route)
            must_start = False
        if not _answered(turn, account, known.failures, began_s):
            return


def keep_account(turn: Turn, route: Route) -> None:
    # The relay's next event is the request itself.
    if route.problem or (turn.state.can.gates and turn.at(events.ToolResults)):
        return
    account = _account(turn, route)
    _hear(turn, account)
    account.collect(turn.now_ms)
    need = turn.memory("team").get(route.id, {}).get("need", OPENING)
    if turn.at(events.SessionEnd):
        account.close(turn.now_ms)
    else:
        # The user may now be away for longer than a slice lasts.
        if turn.at(events.TurnEnd) and not link.load(turn.db, route.id).outage:
            account.settle(give_back=bool(turn.stop))
        if not turn.stop:
            account.renew_ahead(need, _in_flight(turn), turn.now_ms)
    _save(turn, account)


def judge(turn: Turn, route: Route, estimate: Estimate) -> Stop | None:
    if route.problem:
        text = f"Stopped: the {route.title} cannot be used. {route.problem}"
        return Stop(_KEYS, text, managed=True)
    # `keep_account` has just brought the pin up to date.
    account, need = _pinned(turn, route) or _account(turn, route), estimate.likely or OPENING
    turn.memory("team").setdefault(route.id, {})["need"] = need
    if _shortfall(turn, account, need) <= 0:
        return None
    if refusal := account.refused(turn.now_ms):
        return _stop(turn, route, refusal, need)
    known = link.load(turn.db, route.id)
    why = known.outage if is_on_disk(turn.db) else "the ledger cannot be used"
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
            account = _account(turn, route)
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


def _answered(turn: Turn, account: Account, failures: int, began_s: float) -> bool:
    wait_s = turn.state.can.patience_s
    while time.monotonic() - began_s < wait_s:
        job = rows.job(turn.db, account.route, account.asked)
        if job is None or job.answer:
            return True
        if link.load(turn.db, account.route).failures > failures:
            return False
        time.sleep(0.01)
    if not (turn.state.can.gates and turn.at(*_BEFORE_A_REQUEST)):
        silence = Outcome(UNREACHABLE, why="no answer in time; `mcp-cost team sync` says more")
        link.note(turn.db, account.route, silence, turn.now_ms)
    return False


def _pinned(turn: Turn, route: Route) -> Account | None:
    fields = turn.memory("team").get(route.id, {}).get("account")
    return Account.of(turn.db, fields) if fields else None


def _account(turn: Turn, route: Route) -> Account:
    state = turn.state
    pinned = turn.memory("team").get(route.id, {}).get("account")
    account = Account.load(turn.db, route.id, state.session, pinned)
    if account is None or account.until_ms:
        closed, name = account, os.urandom(12).hex()
        account = Account(turn.db, route.id, state.session, turn.now_ms, name)
        if closed:
            account.version = closed.version
            account.since_ms = max(turn.now_ms, closed.until_ms + 1)
    account.project, account.transcript = state.project, state.transcript
    # A session can be open twice, and each relay hears only its own responses.
    account.shared = account.shared or account.process not in ("", state.process)
    account.process = state.process
    if not state.can.gates or account.shared or turn.at(*_TRANSCRIPT_READ):
        account.count(rows.spend_by_model(turn.db, state.session, account.since_ms, FOREVER_MS))
    return account


def _hear(turn: Turn, account: Account) -> None:
    """Count what the relay reports in the pin itself, where no edit to the ledger reaches it."""
    state = turn.state
    if not state.can.gates:
        return
    memory = turn.memory("team").setdefault(account.route, {})
    run = state.tally.run
    epoch, excess = [run and run.since_ms, account.since_ms], run.excess if run else 0
    # At the end of a turn the ledger was counted, and it may know more than the relay.
    if memory.get("epoch") != epoch or (turn.at(events.TurnEnd) and not state.tally.flights):
        memory.update(epoch=epoch, heard=dict(account.counted))
        memory["heard"][""] = account.counted.get("", 0) - excess
    heard = memory["heard"]
    if isinstance(turn.event, events.Response) and any(turn.event.usage or ()):
        at_ms, model, usage = gauges.samples(turn, turn.agent)[-1]
        heard[model] = heard.get(model, 0) + turn.prices.price(model, usage, at_ms).cost
    account.count({**heard, "": heard[""] + excess})


def _save(turn: Turn, account: Account) -> None:
    account.save(turn.now_ms)
    turn.memory("team").setdefault(account.route, {})["account"] = account.fields()


def _in_flight(turn: Turn) -> int:
    """With command hooks, a loop's own hold stands for a response that is counted already."""
    flights = gauges.in_flight(turn).values()
    hooks = not turn.state.can.gates
    return sum(f.cost or OPENING for f in flights if not (hooks and f.agent == turn.agent))


def _shortfall(turn: Turn, account: Account, need: int) -> int:
    return need + _in_flight(turn) - account.room(turn.now_ms)


def _stop(turn: Turn, route: Route, refusal: dict[str, Any], need: int) -> Stop:
    from mcp_cost.features.team import standing, words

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
