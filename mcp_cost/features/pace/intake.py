"""Take in what Claude Code reports of the allowance, through the relay or a status line.

The session's memory holds `readings`, its own last ones; `account`, once figures have shown it;
`login`; and `unheard`, until the API has answered under that login.
"""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.core.windows import LENGTH_MS, SHORT, SPEND_LIMIT, WEEKLY
from mcp_cost.features.pace import accounts, allowance, queries, readings, state_file
from mcp_cost.features.pace.allowance import Reading
from mcp_cost.guard.turn import Turn
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View
from mcp_cost.store import charges
from mcp_cost.store.db import get_meta


def follow_login(turn: Turn) -> None:
    """A resumed session, or one in which the user signed in again, may be on another account."""
    event, memory = turn.event, turn.memory("pace")
    opens = isinstance(event, events.SessionStart) and event.source != "compact"
    if opens or turn.at(events.Prompt):
        login = get_meta(turn.db, accounts.LOGIN, "")
        if opens or login != memory.get("login", login):
            memory.update(login=login, unheard=True, account=None, readings={})
    elif turn.at(events.ToolCall, events.Spawn) or (
        turn.at(events.TurnEnd) and not turn.state.can.gates
    ):
        memory.pop("unheard", None)


def take_report(turn: Turn, report: events.Report) -> None:
    event, memory = turn.event, turn.memory("pace")
    # Claude Code does not take the figures from the answer to a refresh.
    answered = isinstance(event, events.Response) and event.usage and not events.is_refresh(event)
    # At other events the figures may be hours old, which is still enough to tell whose they are.
    if not (answered or turn.at(events.Spawn) or (memory.get("unheard") and report.shares)):
        return
    found = _readings_in(turn, report)
    own = {key: Reading(*saved) for key, saved in memory.setdefault("readings", {}).items()}
    account = queries.API_KEY
    if any(reading.window in (SHORT, WEEKLY) for reading in found):
        account = accounts.recognise(turn, found, own if answered else None)
        if memory.get("account") not in (None, account):
            memory["readings"] = own = {}
        memory["account"] = account
    if isinstance(event, events.Response):
        memory.pop("unheard", None)
        queries.note_payer(turn.db, turn.state.session, account, event.began_ms or turn.now_ms)
    for reading in found:
        if answered:
            memory["readings"][reading.window] = list(reading)
            if reading.window in LENGTH_MS and account != queries.API_KEY:
                readings.record(turn.db, account, reading, turn.now_ms)
        elif turn.at(events.Spawn) and reading.window not in own:
            # A spawn can overtake its own response, but its figures can also predate /clear.
            kept = queries.readings(turn.db, account).get(reading.window)
            if not (kept and reading.is_behind(kept)):
                memory["readings"][reading.window] = list(reading)
    if answered and (found or turn.state.allowance.week_is_measured):
        from mcp_cost.features.pace import step_share

        step_share.follow(turn, account, found)


def _readings_in(turn: Turn, report: events.Report) -> list[Reading]:
    found = []
    for given in report.shares:
        key, model = allowance.window_named(given.kind)
        if key and (used := readings.share(given.percent, key)) is not None:
            resets_ms = readings.moment(given.resets)
            found.append(Reading(key, used, resets_ms, turn.now_ms, "relay", model))
    holding = (reading for reading in found if reading.holds(turn.now_ms))
    return allowance.one_each(holding, turn.state.conversation.model)


def take_shares(view: View, limits: dict[str, Any]) -> None:
    """An idle session goes on showing what its last response said, so that dates the figures."""
    db, state, now_ms = view.db, view.state, view.now_ms
    last = charges.latest(db, state.session, None, 1)
    at_ms = min(last[0].at_ms, now_ms) if last else now_ms
    given = state_file.windows_in(limits, at_ms, "status line", [])
    holding = (r for r in given if r.window in (*LENGTH_MS, SPEND_LIMIT) and r.holds(now_ms))
    if found := allowance.one_each(holding, state.conversation.model):
        account = accounts.recognise(view, found, None)
        queries.note_payer(db, state.session, account, at_ms)
        for reading in found:
            readings.record(db, account, reading, now_ms, dated=bool(last))
