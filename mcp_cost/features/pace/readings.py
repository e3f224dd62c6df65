"""Take in the figures that an app reports of the allowance: keep them, and calibrate by them.

The session's memory holds `readings`, its own last ones; `account`, once figures have shown it;
`login`; and `unheard`, until the API has answered under that login.
"""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.core import events
from mcp_cost.core.windows import LENGTH_MS, MODEL_WEEKLY, SHORT, SPEND_LIMIT, WEEKLY
from mcp_cost.features.pace import accounts, allowance, claude_files, queries, step_share
from mcp_cost.features.pace.allowance import (
    AHEAD_MS,
    BY_HAND,
    LEAST_TO_LEARN_FROM,
    Calibration,
    Reading,
    learn,
    rise_between,
)
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.db import Db, Transaction

HISTORY = "history"


def follow_login(check: Check) -> None:
    """A resumed session, or one in which the user signed in again, may be on another account."""
    event, memory = check.event, check.memory("pace")
    opens = isinstance(event, events.SessionStart) and event.source != "compact"
    if opens or check.at(events.Prompt):
        login = accounts.login_on_file(check)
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
                record(check.db, account, reading, check.now_ms)
        elif check.at(events.Spawn) and reading.window not in own:
            # A spawn can overtake its own response, but its figures can also predate /clear.
            kept = queries.readings(check.db, account).get(reading.window)
            if not (kept and reading.is_behind(kept)):
                memory["readings"][reading.window] = list(reading)
    if answered and (found or check.state.allowance.week_is_measured):
        step_share.follow(check, account, found)


def in_history(view: View) -> list[Reading]:
    """The newest figures in the app's history, for an app that writes them there."""
    found = (
        Reading(key, min(100, one.used), one.resets_ms, one.at_ms, HISTORY)
        for one in sessions.allowances(view.db, accounts.app_of(view))
        for key in (SHORT, WEEKLY)
        if abs(one.minutes * clock.MINUTE_MS - LENGTH_MS[key]) <= clock.MINUTE_MS
    )
    return [reading for reading in found if reading.holds(view.now_ms)]


def _readings_in(check: Check, report: events.Report) -> list[Reading]:
    found, source = [], "relay" if accounts.app_of(check) == allowance.CLAUDE else "hooks"
    for given in report.shares:
        key, model = allowance.window_named(given.kind)
        if key and (used := allowance.share(given.percent, key)) is not None:
            resets_ms = allowance.moment(given.resets)
            found.append(Reading(key, used, resets_ms, check.now_ms, source, model))
    holding = (reading for reading in found if reading.holds(check.now_ms))
    return allowance.one_each(holding, check.state.conversation.model)


def take_shares(view: View, limits: dict[str, Any]) -> None:
    """An idle session goes on showing what its last response said, so that dates the figures."""
    db, state, now_ms = view.db, view.state, view.now_ms
    last = charges.latest(db, state.session, None, 1)
    at_ms = min(last[0].at_ms, now_ms) if last else now_ms
    given = claude_files.windows_in(limits, at_ms, "status line", [])
    holding = (r for r in given if r.window in (*LENGTH_MS, SPEND_LIMIT) and r.holds(now_ms))
    if found := allowance.one_each(holding, state.conversation.model):
        account = accounts.recognise(view, found, None)
        queries.note_payer(db, state.session, account, at_ms)
        for reading in found:
            record(db, account, reading, now_ms, dated=bool(last))


def record(db: Db, account: int, reading: Reading, now_ms: int, *, dated: bool = True) -> None:
    """Keep a measurement, unless it is void or a newer one is kept already."""
    if not reading.holds(now_ms) or queries.readings(db, account).get(reading.window) == reading:
        return  # An idle status line repeats itself, and need not take the lock for that.
    with Transaction(db):
        kept = queries.readings(db, account).get(reading.window)
        if kept and kept.holds(now_ms):
            is_news = reading[:3] != kept[:3] and not reading.is_behind(kept)
            if not (reading.at_ms >= kept.at_ms if dated else is_news):
                return
        queries.put_reading(db, account, reading)
        calibrate(db, account, reading, now_ms)


def calibrate(db: Db, account: int, reading: Reading, now_ms: int) -> Calibration | None:
    """The calibration once it has learnt from the reading; None if that had nothing to teach."""
    if reading.resets_ms is None or reading.window not in LENGTH_MS or reading.is_absurd:
        return None
    if reading.window == MODEL_WEEKLY and not reading.model:
        return None
    before = queries.calibrations(db, account).get(reading.window)
    if before and reading.source != BY_HAND and not _is_news(reading, before, now_ms):
        return None

    tokens = 0
    # Half a history would make the window look half its size.
    if reading.used >= LEAST_TO_LEARN_FROM and queries.is_scanned(db):
        start_ms = reading.resets_ms - LENGTH_MS[reading.window]
        end_ms = now_ms + AHEAD_MS if reading.at_ms >= now_ms else reading.at_ms + 1
        tokens = queries.weighted_tokens(db, account, start_ms, end_ms, reading.model)
    promotion = queries.promotions(db).get(reading.window)
    void = bool(before and promotion and promotion.ended_between(before.budget_ms, reading.at_ms))
    after = learn(before, reading, tokens, void=void)
    with Transaction(db):
        queries.put_calibration(db, account, after)
        if before and reading.window == WEEKLY and (rise := rise_between(before.anchor, reading)):
            queries.put_rise(db, account, rise)
        least = queries.least_sizes(db, account)
        if least.pop(reading.window, None):
            queries.put_least_sizes(db, account, least)
    return after


def _is_news(reading: Reading, before: Calibration, now_ms: int) -> bool:
    """A repeated figure is taken once a minute, which keeps the sums off most responses."""
    anchor = before.anchor
    if anchor.at_ms > now_ms + AHEAD_MS:
        return True  # The clock went back.
    if reading[:3] != anchor[:3]:
        return reading.at_ms >= anchor.at_ms
    return reading.at_ms - anchor.at_ms > (clock.MINUTE_MS if before.budget else 0)
