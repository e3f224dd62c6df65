"""What `save.cache` does for this user, worked out from their latest sessions."""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.clock import DAY_MS, FOREVER_MS
from mcp_cost.features.save import habits, history
from mcp_cost.features.save.cache import LIFETIMES
from mcp_cost.features.save.habits import Habits
from mcp_cost.features.save.history import PastConversation, Period
from mcp_cost.features.save.replay import Options, Repricing
from mcp_cost.ledger.db import Db, get_meta, set_meta
from mcp_cost.providers.prices import Prices

FEWEST_REQUESTS = 20  # With less to go by, the lifetime is left alone and no saving is quoted.
MOST_REQUESTS = 4000  # Enough to show a habit, and quick enough for the start of a session.
_WORTH_STORING = 200
_STORED = "save_plan"


def learn(db: Db, prices: Prices, period: Period, now_ms: int) -> Options:
    return _best(_latest(history.conversations(db, prices, period, now_ms)), prices)


def current(db: Db, prices: Prices, now_ms: int) -> Options:
    """The plan for running sessions. A long history is gone through only once a day."""
    stored = get_meta(db, _STORED)
    if stored and 0 <= now_ms - stored["at_ms"] < DAY_MS:
        learnt = {name: Habits(*counts) for name, counts in stored["habits"].items()}
        return Options(LIFETIMES.get(stored["lifetime"]), learnt)
    latest = _latest(history.conversations(db, prices, Period(0, FOREVER_MS), now_ms))
    plan = _best(latest, prices)
    if sum(len(conversation.calls) for conversation in latest) >= _WORTH_STORING:
        lifetime = plan.lifetime and plan.lifetime.name
        set_meta(db, _STORED, {"at_ms": now_ms, "lifetime": lifetime, "habits": plan.habits})
    return plan


def _latest(newest_first: Iterable[PastConversation]) -> list[PastConversation]:
    latest, room = [], MOST_REQUESTS
    for conversation in newest_first:
        calls = [call for call in conversation.calls if call.counts][-room:]
        latest.append(conversation._replace(calls=calls))
        room -= len(calls)
        if not room:
            break
    return latest


def _best(latest: list[PastConversation], prices: Prices) -> Options:
    """Refreshes by the user's habits, with the lifetime under which they cost least."""
    calls = [call for conversation in latest for call in conversation.calls]
    learnt = {name: habits.learn(calls, lifetime) for name, lifetime in LIFETIMES.items()}
    if len(calls) < FEWEST_REQUESTS:
        return Options(None, learnt)
    tallies = [Repricing(Options(lifetime, learnt), prices) for lifetime in LIFETIMES.values()]
    for tally in tallies:
        for conversation in latest:
            tally.add(conversation)
    return min(tallies, key=lambda tally: tally.cost).options
