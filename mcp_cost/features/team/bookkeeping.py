"""Keep a session's account up to date from the guard's events, and settle it when work ends."""

from __future__ import annotations

import os
from typing import Any

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core import events, payers
from mcp_cost.features.team import background, checkout, known, outbox, tab, words
from mcp_cost.features.team.account import OPENING, Need, TeamAccount
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import guards
from mcp_cost.ledger.db import Transaction

# Claude Code ends a SessionEnd hook after 1.5 seconds, whatever timeout a plugin asks for.
AT_EXIT_S = 0.8
_HISTORY_READ = (events.SessionStart, events.TurnEnd, events.SessionEnd)
_IN_A_TURN = (events.Prompt, events.Request, events.ToolResults)


def memory(check: Check, budget: SharedBudget) -> dict[str, Any]:
    kept: dict[str, Any] = check.memory("team").setdefault(budget.id, {})
    return kept


def current(check: Check, budget: SharedBudget) -> TeamAccount:
    """For reading: the session's own copy, which `keep` brings up to date at each event."""
    fields = memory(check, budget).get("account")
    return TeamAccount.of(check.db, fields) if fields else load(check, budget)


def load(check: Check, budget: SharedBudget) -> TeamAccount:
    state = check.state
    account = TeamAccount.load(
        check.db, budget.id, state.session, memory(check, budget).get("account")
    )
    if account is None or account.until_ms:
        closed, name = account, os.urandom(12).hex()
        account = TeamAccount(check.db, budget.id, state.session, check.now_ms, name)
        if closed:
            account.version = closed.version
            account.since_ms = max(check.now_ms, closed.until_ms + 1)
    account.app, account.project, account.transcript = state.app, state.project, state.transcript
    if account.repository is None:
        account.repository = repository(check, budget)
    # A session can be open twice, and each process hears only its own responses.
    account.shared = account.shared or account.process not in ("", state.process)
    account.process = state.process
    if not _counts_live(check) or account.shared or check.at(*_HISTORY_READ):
        account.count(tab.of_session(check.db, state.session, account.since_ms, FOREVER_MS))
    return account


def save(check: Check, budget: SharedBudget, account: TeamAccount) -> None:
    account.save(check.now_ms)
    memory(check, budget)["account"] = account.fields()


def repository(check: Check, budget: SharedBudget) -> str:
    """Cycles is sent neither this nor the branch."""
    return checkout.repository(check.state.project, check.env) if budget.url else ""


def is_billed(view: View) -> bool:
    """Whether the next request may spend the team's money. Only a response shows who paid."""
    return facts.payer(view) != payers.PLAN or not view.state.can.gates


def keep(check: Check, budget: SharedBudget) -> None:
    """At every event that can bring spend."""
    state, kept = check.state, memory(check, budget)
    if state.can.gates and check.at(events.ToolResults):  # The request itself comes next.
        return
    account = _catch_up(check, budget)
    if check.at(events.SessionEnd):
        account.close(check.now_ms)
        save(check, budget, account)
        return
    if check.at(events.TurnEnd, *_IN_A_TURN) and not check.agent:
        kept["between_turns"] = check.at(events.TurnEnd)
    likely, bound = kept.get("last", (OPENING, OPENING))
    need, done = (
        beside_the_rest(check, account, likely, likely, likely, bound),
        _is_done(check, kept),
    )
    ended = done or check.at(events.TurnEnd)
    # A tool may run for longer than other sessions will wait, and subagents' shares outlast them.
    in_the_way = account.scarce or account.room(check.now_ms) > need.whole + 2 * need.spare
    between = check.at(events.Response) and (check.stop or in_the_way)
    resting = not need.in_flight and (ended or between)
    # A job may be killed at any moment, and its ledger thrown away. Sessions that wait for this
    # one's slices must see that it is at work.
    urgent = budget.url and (not state.can.attended or (account.scarce and account.debt))
    reporting = account.owed and (ended or urgent)
    if (resting or reporting) and not known.load(check.db, budget.id).outage:
        (account.rest if resting else account.report)()
    if is_billed(check) and not (check.stop or done):
        account.renew_ahead(need, check.now_ms)
    save(check, budget, account)


def beside_the_rest(
    check: Check, account: TeamAccount, likely: int, least: int, fair: int, bound: int
) -> Need:
    """From one request's figures to what the session needs with those under way."""
    under_way, state = in_flight(check, account), check.state
    # The gate gives no loop more than an equal share.
    shares = bound * len(state.step.at_work(check.now_ms)) if state.can.shortens else 0
    whole = max(under_way + bound, beyond_own(check, account) + shares)
    return Need(under_way + least, min(under_way + fair, whole), whole, under_way, likely)


def in_flight(check: Check, account: TeamAccount) -> int:
    """The most that the requests under way can take of the slices.

    Where no response is reported, a loop's own hold stands for one that is counted already.
    """
    event, gates = check.event, check.state.can.gates
    is_over = not gates or (isinstance(event, events.Request) and event.replaces)
    flights = [
        f for f in facts.in_flight(check).values() if not (is_over and f.agent == check.agent)
    ]
    own = sum(
        flight.bound or OPENING for flight in flights if flight.payer != payers.PLAN or not gates
    )
    return own + beyond_own(check, account)


def beyond_own(check: Check, account: TeamAccount) -> int:
    """The part of that which is no flight of this process."""
    state = check.state
    holds = guards.holds(check.db, check.now_ms) if account.shared else ()
    others = (h for h in holds if h.session == state.session and h.process != state.process)
    return state.tally.unbooked() + sum(h.at_most for h in others if h.payer != payers.PLAN)


def settle_at_stop(check: Check, budget: SharedBudget) -> None:
    """No end of a turn follows a command hook's refusal, nor a refused prompt."""
    if check.stop and not check.state.tally.flights:
        with Transaction(check.db):
            account = load(check, budget)
            account.rest()
            account.save(check.now_ms)


def may_be_last(check: Check, budget: SharedBudget) -> bool:
    """With nobody there, a run exits once a turn has ended, and as soon as it is refused."""
    refused = check.stop and check.answer.refuse and not check.state.tally.flights
    return (
        check.at(events.SessionEnd)
        or _is_done(check, memory(check, budget))
        or bool(refused and not check.state.can.attended)
    )


def send_last_charges(check: Check, budget: SharedBudget, began_s: float) -> None:
    """Before a run exits, as its machine may go with it. A turn's end has more time for that."""
    exiting = check.at(events.SessionEnd)
    if not background.has_work(check, budget):
        if exiting:
            background.start(check, budget)  # It charges any last response, and then leaves.
        return
    within_s = AT_EXIT_S if exiting else check.state.can.patience_s
    background.await_round(check, budget, began_s + within_s)
    if exiting and (unsent := outbox.unsent_amount(check.db, budget.id)):
        text = (
            f"{words.show(unsent, budget.unit)} has not reached the {budget.title}. It is kept on "
            "this machine; `mcp-cost team sync` sends it."
        )
        check.tell_user(text)
        check.log("error", "team", text)


def _is_done(check: Check, kept: dict[str, Any]) -> bool:
    """Stray events can still follow the end of a run's last turn."""
    busy = check.at(events.Spend) or check.state.step.at_work(check.now_ms)
    idle = kept.get("between_turns") and not busy
    return not check.state.can.attended and bool(check.at(events.TurnEnd) or idle)


def _counts_live(check: Check) -> bool:
    return check.state.can.gates and check.state.can.remembers


def _catch_up(check: Check, budget: SharedBudget) -> TeamAccount:
    account = load(check, budget)
    if _counts_live(check):
        _count_live(check, memory(check, budget), account)
    account.collect(in_flight(check, account), check.now_ms)
    if budget.url and not check.agent:
        project, cwd = check.state.project, check.event.cwd
        # An app's own worktrees are inside the project.
        branch = checkout.branch(cwd if cwd.startswith(f"{project}/") else project, check.env)
        if branch != account.branch:
            account.report()
            account.branch = branch
    return account


def _count_live(check: Check, kept: dict[str, Any], account: TeamAccount) -> None:
    """Count responses in the session's own memory, where no edit to the ledger reaches them."""
    tally, run = check.state.tally, check.state.tally.run
    epoch, excess = [run and run.since_ms, account.since_ms], run.excess if run else 0
    # At the end of a turn the ledger was counted, and it may know more than was heard.
    if kept.get("epoch") != epoch or (check.at(events.TurnEnd) and not tally.flights):
        kept.update(epoch=epoch, heard=dict(account.counted), excess=excess)
    if row := check.booked:
        tab.add(kept["heard"], tab.of_charge(row))
        kept["provider"] = row.provider
    if more := excess - kept["excess"]:  # The app's total holds that beyond its responses.
        who = (account.app, kept.get("provider", ""), facts.payer(check))
        tab.add(kept["heard"], tab.entry("", *who, more, more))
        kept["excess"] = excess
    account.count(kept["heard"])
