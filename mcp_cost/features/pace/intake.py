"""Take in what Claude Code reports of the allowance, through the relay or a status line.

The session's memory holds `readings`, its own last ones; `account`, once figures have shown it;
`login`; and `unheard`, until the API has answered under that login.
"""

from __future__ import annotations

from typing import Any

from mcp_cost.core import events
from mcp_cost.core.windows import LENGTH_MS, SHORT, SPEND_LIMIT, WEEKLY
from mcp_cost.features.pace import accounts, allowance, queries, readings, state_file
from mcp_cost.features.pace.allowance import Reading
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import charges
from mcp_cost.ledger.db import get_meta


def follow_login(check: Check) -> None:
    """A resumed session, or one in which the user signed in again, may be on another account."""
    event, memory = check.event, check.memory("pace")
    opens = isinstance(event, events.SessionStart) and event.source != "compact"
    if opens or check.at(events.Prompt):
        login = get_meta(check.db, accounts.LOGIN, "")
        if opens or login != memory.get("login", login):
            memory.update(login=login, unheard=True, account=None, readings={})
    elif check.at(events.ToolCall, events.Spawn) or (
        check.at(events.TurnEnd) and not check.state.can.gates
    ):
        memory.pop("unheard", None)


def take_report(check: Check, report: events.Report) -> None:
    event, memory = check.event, check.memory("pace")
    # Claude Code does not take the figures from the answer to a refresh.
    answered = isinstance(event, events.Response) and event.usage and not events.is_refresh(event)
    # At other events the figures may be hours old, which is still enough to tell whose they are.
    if not (answered or check.at(events.Spawn) or (memory.get("unheard") and report.shares)):
        return
    found = _readings_in(check, report)
    own = {key: Reading(*saved) for key, saved in memory.setdefault("readings", {}).items()}
    account = queries.API_KEY
    if any(reading.window in (SHORT, WEEKLY) for reading in found):
        account = accounts.recognise(check, found, own if answered else None)
        if memory.get("account") not in (None, account):
            memory["readings"] = own = {}
        memory["account"] = account
    if isinstance(event, events.Response):
        memory.pop("unheard", None)
        queries.note_payer(check.db, check.state.session, account, event.began_ms or check.now_ms)
    for reading in found:
        if answered:
            memory["readings"][reading.window] = list(reading)
            if reading.window in LENGTH_MS and account != queries.API_KEY:
                readings.record(check.db, account, reading, check.now_ms)
        elif check.at(events.Spawn) and reading.window not in own:
            # A spawn can overtake its own response, but its figures can also predate /clear.
            kept = queries.readings(check.db, account).get(reading.window)
            if not (kept and reading.is_behind(kept)):
                memory["readings"][reading.window] = list(reading)
    if answered and (found or check.state.allowance.week_is_measured):
        from mcp_cost.features.pace import step_share

        step_share.follow(check, account, found)


def _readings_in(check: Check, report: events.Report) -> list[Reading]:
    found = []
    for given in report.shares:
        key, model = allowance.window_named(given.kind)
        if key and (used := readings.share(given.percent, key)) is not None:
            resets_ms = readings.moment(given.resets)
            found.append(Reading(key, used, resets_ms, check.now_ms, "relay", model))
    holding = (reading for reading in found if reading.holds(check.now_ms))
    return allowance.one_each(holding, check.state.conversation.model)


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
