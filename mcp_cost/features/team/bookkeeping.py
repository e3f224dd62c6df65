"""Keep a session's account up to date, from the guard's events."""

from __future__ import annotations

import os
from typing import Any

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core import events
from mcp_cost.features.team import checkout
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import Account
from mcp_cost.features.team.routes import Route
from mcp_cost.features.team.slices import OPENING
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.ledger import guards

_TRANSCRIPT_READ = (events.SessionStart, events.TurnEnd, events.SessionEnd)


def memory(check: Check, route: Route) -> dict[str, Any]:
    kept: dict[str, Any] = check.memory("team").setdefault(route.id, {})
    return kept


def pinned(check: Check, route: Route) -> Account | None:
    fields = memory(check, route).get("account")
    return Account.of(check.db, fields) if fields else None


def load(check: Check, route: Route) -> Account:
    state = check.state
    account = Account.load(check.db, route.id, state.session, memory(check, route).get("account"))
    if account is None or account.until_ms:
        closed, name = account, os.urandom(12).hex()
        account = Account(check.db, route.id, state.session, check.now_ms, name)
        if closed:
            account.version = closed.version
            account.since_ms = max(check.now_ms, closed.until_ms + 1)
    account.project, account.transcript = state.project, state.transcript
    if account.repository is None:
        account.repository = repository(check, route)
    # A session can be open twice, and each relay hears only its own responses.
    account.shared = account.shared or account.process not in ("", state.process)
    account.process = state.process
    if not state.can.gates or account.shared or check.at(*_TRANSCRIPT_READ):
        account.count(rows.spend_by_model(check.db, state.session, account.since_ms, FOREVER_MS))
    return account


def repository(check: Check, route: Route) -> str:
    """Cycles is sent neither this nor the branch."""
    return checkout.repository(check.state.project, check.env) if route.url else ""


def catch_up(check: Check, route: Route) -> Account:
    account = load(check, route)
    if check.state.can.gates:
        _hear(check, route, account)
    account.collect(in_flight(check, account), check.now_ms)
    if route.url and not check.agent:
        project, cwd = check.state.project, check.event.cwd
        # Claude Code's own worktrees are inside the project.
        branch = checkout.branch(cwd if cwd.startswith(f"{project}/") else project, check.env)
        if branch != account.branch:
            account.report()
            account.branch = branch
    return account


def in_flight(check: Check, account: Account) -> int:
    """The most that the requests under way can take of the slices.

    With command hooks, a loop's own hold stands for a response that is counted already.
    """
    flights, hooks = facts.in_flight(check).values(), not check.state.can.gates
    own = (f.bound or OPENING for f in flights if not (hooks and f.agent == check.agent))
    return sum(own) + beyond_own(check, account)


def beyond_own(check: Check, account: Account) -> int:
    """The part of that which is no flight of this process."""
    state = check.state
    holds = guards.holds(check.db, check.now_ms) if account.shared else ()
    others = (h for h in holds if h.session == state.session and h.process != state.process)
    return state.tally.unbooked() + sum(hold.at_most for hold in others)


def save(check: Check, route: Route, account: Account) -> None:
    account.save(check.now_ms)
    memory(check, route)["account"] = account.fields()


def _hear(check: Check, route: Route, account: Account) -> None:
    """Count what the relay reports in the pin itself, where no edit to the ledger reaches it."""
    kept, tally = memory(check, route), check.state.tally
    run = tally.run
    epoch, excess = [run and run.since_ms, account.since_ms], run.excess if run else 0
    # At the end of a turn the ledger was counted, and it may know more than the relay.
    if kept.get("epoch") != epoch or (check.at(events.TurnEnd) and not tally.flights):
        kept.update(epoch=epoch, heard=dict(account.counted))
        kept["heard"][""] = account.counted.get("", 0) - excess
    heard = kept["heard"]
    if row := check.booked:
        heard[row.model] = heard.get(row.model, 0) + row.cost
    account.count({**heard, "": heard[""] + excess})
