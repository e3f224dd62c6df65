"""The ledger's main conversations, each request with the pause that followed it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from mcp_cost import apps
from mcp_cost.core.usage import Usage
from mcp_cost.features.save import cache
from mcp_cost.features.save.cache import Lifetime
from mcp_cost.ledger import charges, reconcile
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db, get_meta, set_meta
from mcp_cost.providers.prices import Prices, canonical

# A fork's first prompt holds its parent's conversation, so its fixed part is taken to be this.
USUAL_OPENING_TOKENS = 30_000
_MAIN_REQUEST = "agent = '' AND kind = 'request' AND part = 0"


class Period(NamedTuple):
    since_ms: int
    until_ms: int
    session: str | None = None


class Pause(NamedTuple):
    """From one request to the next, or to the end of the session."""

    lasted_ms: int
    resumed: bool  # The same conversation went on, in the same process and on the same model.
    refreshes: list[Charge]  # Those that were in fact made.


class PastRequest(NamedTuple):
    at_ms: int
    model: str
    usage: Usage
    cost: int  # Priced afresh, so that a change of the user's rates does not pass for a saving.
    lifetime: Lifetime
    shared: int  # How much of its prompt would be in the cache even after a long pause.
    pause: Pause
    counts: bool  # Whether it lies in the period. The others only give it its past.


class PastConversation(NamedTuple):
    calls: list[PastRequest]
    opening: int  # The tokens that no compaction removes: system prompt, tools and memory files.


class PeriodSpend(NamedTuple):
    cost: int
    requests: int  # Of main conversations.
    sessions: int


def spend(db: Db, period: Period) -> PeriodSpend:
    """All that was spent in a period, by subagents and side calls too."""
    row = db.execute(
        f"""SELECT coalesce(sum(cost), 0), coalesce(sum({_MAIN_REQUEST}), 0),
            count(DISTINCT CASE WHEN {_MAIN_REQUEST} THEN session END)
        FROM charges WHERE at_ms >= ?1 AND at_ms < ?2 AND (?3 IS NULL OR session = ?3)
        AND {_is_tunable()}""",
        period,
    ).fetchone()
    return PeriodSpend(*row)


def started_ms(db: Db) -> int | None:
    """When the first option was switched on."""
    found: int | None = get_meta(db, "save_started_ms")
    return found


def set_started(db: Db, at_ms: int | None) -> None:
    set_meta(db, "save_started_ms", at_ms)


def refreshed_sessions(db: Db, period: Period) -> list[str]:
    rows = db.execute(
        """SELECT DISTINCT session FROM charges
        WHERE kind = 'refresh' AND at_ms >= ?1 AND (?2 IS NULL OR session = ?2)""",
        (period.since_ms, period.session),
    )
    return [session for (session,) in rows]


def conversations(
    db: Db, prices: Prices, period: Period, now_ms: int
) -> Iterator[PastConversation]:
    """Those with a request in the period, newest first. One is in memory at a time."""
    sessions = db.execute(
        f"""SELECT session FROM agent_sums AS loops
        WHERE agent = '' AND (?3 IS NULL OR session = ?3) AND EXISTS (SELECT 1 FROM charges
            WHERE session = loops.session AND at_ms >= ?1 AND at_ms < ?2 AND {_is_tunable()})
        ORDER BY first_ms DESC, session""",
        period,
    ).fetchall()
    for (session,) in sessions:
        rows = charges.select(db, f"session = ? AND {_MAIN_REQUEST} ORDER BY at_ms", (session,))
        if rows:
            calls = list(_calls(rows, _pauses(db, session, rows, now_ms), prices, period))
            yield PastConversation(calls, _opening(db, session, calls))


def _is_tunable() -> str:
    """For SQL on charges. No saving is promised on an app where nothing can be switched on."""
    return f"app IN ({', '.join(repr(app.name) for app in apps.every() if app.tunable)})"


def _calls(
    rows: list[Charge], pauses: Iterator[Pause], prices: Prices, period: Period
) -> Iterator[PastRequest]:
    # A request that writes nothing does not show its lifetime, so it has its neighbour's.
    shown = (cache.lifetime_of(row.usage) for row in rows)
    lifetime = next(filter(None, shown), cache.FIVE_MINUTES)
    # What a session's first request found in the cache, other sessions had put there.
    shared = min(rows[0].cache_read, cache.SHARED_TOKENS)
    for row, pause in zip(rows, pauses):
        usage, counts = row.usage, period.since_ms <= row.at_ms < period.until_ms
        lifetime = cache.lifetime_of(usage) or lifetime
        cost = prices.amounts(row.model, usage, row.at_ms)[0]
        yield PastRequest(row.at_ms, row.model, usage, cost, lifetime, shared, pause, counts)


def _pauses(db: Db, session: str, rows: list[Charge], now_ms: int) -> Iterator[Pause]:
    times = [row.at_ms for row in rows]
    refreshes: dict[int, list[Charge]] = {}
    for made in charges.select(db, "session = ? AND kind = 'refresh' ORDER BY at_ms", (session,)):
        refreshes.setdefault(bisect_left(times, made.at_ms) - 1, []).append(made)
    # Claude Code writes its total when it exits, dated like the line before.
    exits = {
        bisect_left(times, at_ms + 1) - 1
        for at_ms, _, live in reconcile.totals(db, session)
        if not live
    }
    for n, (row, following) in enumerate(zip(rows, rows[1:])):
        resumed = n not in exits and _continues(row, following)
        yield Pause(following.at_ms - row.at_ms, resumed, refreshes.get(n, []))
    last = len(rows) - 1
    # Only a guarded session says when it was closed. Any other may have stayed open.
    seen = db.execute("SELECT seen_ms FROM guards WHERE session = ?", (session,)).fetchone()
    ended_ms = seen[0] if seen and last in exits else now_ms
    yield Pause(max(0, ended_ms - times[last]), False, refreshes.get(last, []))


def _continues(row: Charge, following: Charge) -> bool:
    """A prompt that shrank was rewritten, and no cache of the old one could have served it."""
    same_model = row.model == following.model or canonical(row.model) == canonical(following.model)
    return same_model and following.usage.prompt >= cache.cached(row.usage)


def _opening(db: Db, session: str, calls: list[PastRequest]) -> int:
    smallest = min(call.usage.prompt for call in calls)
    is_fork = db.execute("SELECT 1 FROM copies WHERE session = ? LIMIT 1", (session,)).fetchone()
    return min(smallest, USUAL_OPENING_TOKENS) if is_fork else smallest
