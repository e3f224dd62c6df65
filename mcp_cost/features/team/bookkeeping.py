"""Keep a session's account up to date, from the guard's events."""

from __future__ import annotations

import os

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core import events
from mcp_cost.features.team import checkout
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.account import Account
from mcp_cost.features.team.routes import Route
from mcp_cost.features.team.slices import OPENING
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger import gauges
from mcp_cost.store import guards

_TRANSCRIPT_READ = (events.SessionStart, events.TurnEnd, events.SessionEnd)


def memory(turn: Turn, route: Route) -> dict[str, Any]:
    kept: dict[str, Any] = turn.memory("team").setdefault(route.id, {})
    return kept


def pinned(turn: Turn, route: Route) -> Account | None:
    fields = memory(turn, route).get("account")
    return Account.of(turn.db, fields) if fields else None


def load(turn: Turn, route: Route) -> Account:
    state = turn.state
    account = Account.load(turn.db, route.id, state.session, memory(turn, route).get("account"))
    if account is None or account.until_ms:
        closed, name = account, os.urandom(12).hex()
        account = Account(turn.db, route.id, state.session, turn.now_ms, name)
        if closed:
            account.version = closed.version
            account.since_ms = max(turn.now_ms, closed.until_ms + 1)
    account.project, account.transcript = state.project, state.transcript
    if account.repository is None:
        account.repository = repository(turn, route)
    # A session can be open twice, and each relay hears only its own responses.
    account.shared = account.shared or account.process not in ("", state.process)
    account.process = state.process
    if not state.can.gates or account.shared or turn.at(*_TRANSCRIPT_READ):
        account.count(rows.spend_by_model(turn.db, state.session, account.since_ms, FOREVER_MS))
    return account


def repository(turn: Turn, route: Route) -> str:
    """Cycles is sent neither this nor the branch."""
    return checkout.repository(turn.state.project, turn.env) if route.url else ""


def catch_up(turn: Turn, route: Route) -> Account:
    account = load(turn, route)
    if turn.state.can.gates:
        _hear(turn, route, account)
    account.collect(in_flight(turn, account), turn.now_ms)
    if route.url and not turn.agent:
        project, cwd = turn.state.project, turn.event.cwd
        # Claude Code's own worktrees are inside the project.
        branch = checkout.branch(cwd if cwd.startswith(f"{project}/") else project, turn.env)
        if branch != account.branch:
            account.report()
            account.branch = branch
    return account


def in_flight(turn: Turn, account: Account) -> int:
    """The most that the requests under way can take of the slices.

    With command hooks, a loop's own hold stands for a response that is counted already.
    """
    flights, hooks = gauges.in_flight(turn).values(), not turn.state.can.gates
    own = (f.bound or OPENING for f in flights if not (hooks and f.agent == turn.agent))
    return sum(own) + beyond_own(turn, account)


def beyond_own(turn: Turn, account: Account) -> int:
    """The part of that which is no flight of this process."""
    state = turn.state
    holds = guards.holds(turn.db, turn.now_ms) if account.shared else ()
    others = (h for h in holds if h.session == state.session and h.process != state.process)
    return state.tally.unbooked() + sum(hold.at_most for hold in others)


def save(turn: Turn, route: Route, account: Account) -> None:
    account.save(turn.now_ms)
    memory(turn, route)["account"] = account.fields()


def _hear(turn: Turn, route: Route, account: Account) -> None:
    """Count what the relay reports in the pin itself, where no edit to the ledger reaches it."""
    kept, tally = memory(turn, route), turn.state.tally
    run = tally.run
    epoch, excess = [run and run.since_ms, account.since_ms], run.excess if run else 0
    # At the end of a turn the ledger was counted, and it may know more than the relay.
    if kept.get("epoch") != epoch or (turn.at(events.TurnEnd) and not tally.flights):
        kept.update(epoch=epoch, heard=dict(account.counted))
        kept["heard"][""] = account.counted.get("", 0) - excess
    heard = kept["heard"]
    if row := turn.booked:
        heard[row.model] = heard.get(row.model, 0) + row.cost
    account.count({**heard, "": heard[""] + excess})
