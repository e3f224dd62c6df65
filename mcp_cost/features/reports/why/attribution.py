"""Share out one session's charges among the things that caused them.

Whatever enters a context pays for being written, and for every later read until a compaction.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.features.reports.queries import SIDE_CALL_AGENT, Scope
from mcp_cost.features.reports.why import causes, growth, kinds, stored
from mcp_cost.features.reports.why.growth import Context
from mcp_cost.features.reports.why.kinds import Kinds
from mcp_cost.features.reports.why.sizes import Entry, response_id
from mcp_cost.hints import NamedTuple
from mcp_cost.meter.prices import Prices
from mcp_cost.store import charges
from mcp_cost.store.charges import Charge
from mcp_cost.store.db import Db

# A cause; the charge at which it arose; its tokens; how many later requests read them; and
# what it cost in all. Plain tuples, because a long history makes a million.
Piece = tuple[str, Charge, float, int, float]
_ID = attrgetter("id")


class Attributed(NamedTuple):
    own: list[Charge]  # All of the session's.
    billed: list[tuple[Charge, Kinds]]  # Those in scope.
    pieces: list[Piece]  # Their costs add up to the charges'.


class _Request(NamedTuple):
    charge: Charge
    context: Context
    before: Charge | None  # The request whose context it carries on.


def attribute(db: Db, prices: Prices, session: str, scope: Scope) -> Attributed:
    """A request outside the scope, or one that a fork copied, shapes the context at no cost."""
    own = charges.select(db, "session = ? ORDER BY at_ms", (session,))
    billed = [(c, kinds.of(c, prices)) for c in own if scope.covers(c.at_ms, c.project)]
    unplaced = {(charge.key, charge.part): split for charge, split in billed}
    waiting: dict[str, list[Charge]] = defaultdict(list)
    for charge in reversed(own):
        if not charge.part:
            waiting[response_id(charge.key)].append(charge)

    pieces: list[Piece] = []
    loops = stored.loops(db, session)
    # A fork's file repeats the start of its parent's, so the fuller one goes first.
    for entries in sorted(loops, key=lambda loop: -len(waiting.keys() & map(_ID, loop))):
        if any(waiting.get(entry.id) for entry in entries):
            pieces += _share_out(_follow(db, entries, waiting), unplaced)
    for charge, _ in billed if unplaced else ():
        if (charge.key, charge.part) in unplaced:
            pieces.append((_aside(charge) if loops else causes.OTHER, charge, 0, 0, charge.cost))
    return Attributed(own, billed, pieces)


def _aside(charge: Charge) -> str:
    """The cause of a charge that is no request of any loop."""
    if charge.kind == "refresh":
        return causes.REFRESHES
    return causes.SIDE_CALLS if charge.part or charge.agent == SIDE_CALL_AGENT else causes.OTHER


def _follow(db: Db, entries: Sequence[Entry], waiting: dict[str, list[Charge]]) -> list[_Request]:
    """One loop's requests, each with what its context was made of."""
    copied = charges.by_key(db, [e.id for e in entries if e.id not in waiting])
    requests: list[_Request] = []
    before: Charge | None = None
    compacted, prefix = False, 0.0
    for entry in entries:
        compacted = compacted or entry.compacted
        queue = waiting.get(entry.id)
        charge = queue.pop() if queue else copied.pop(entry.id, None)
        if charge is None or not (size := growth.size_of(charge)):
            continue  # It was logged twice, or had no prompt to bill.
        if before is None:
            context = growth.first(size, entry.added)
        elif compacted:
            context, before = growth.compacted(size, entry.added, prefix), None
        else:
            context = growth.following(size, entry.added, prefix, before)
        requests.append(_Request(charge, context, before))
        before, compacted, prefix = charge, False, context.prefix
    return requests


def _share_out(
    requests: Sequence[_Request], unplaced: dict[tuple[str, int], Kinds]
) -> Iterator[Piece]:
    """From the last request back, so that what a token will go on to cost is always known."""
    ahead, reads, for_prefix = 0.0, 0, 0.0
    for request in reversed(requests):
        charge, context, _ = request
        for_carried = for_added = 0.0
        split = unplaced.pop((charge.key, 0), None)
        if split:
            prefix, for_carried, for_added, lost, again = _prompt_costs(request, split)
            for_prefix += prefix
            yield causes.OUTPUT, charge, charge.output, 0, split.output
            if lost:
                yield _why_rewritten(request), charge, again, 0, lost
            if split.web_search:
                yield causes.of_tool("WebSearch"), charge, 0, 0, split.web_search
            if split.unitemised:
                yield causes.OTHER, charge, 0, 0, split.unitemised
        each = for_added / (sum(context.added.values()) or 1) + ahead
        for cause, tokens in context.added.items():
            yield cause, charge, tokens, reads, tokens * each
        ahead = (for_carried / (context.carried or 1) + ahead) * context.kept
        reads = reads + bool(split) if context.kept else 0
    if requests:
        yield causes.PREFIX, requests[0].charge, requests[0].context.prefix, 0, for_prefix


def _prompt_costs(request: _Request, split: Kinds) -> tuple[float, float, float, float, float]:
    """What the prefix, the carried and the added tokens cost; and a rewrite's loss and tokens.

    The cache serves a prompt from its start. Tokens that were cached before, but written again,
    pay a read here, and the rest of their price is the rewrite's.
    """
    charge, context, before = request
    read, written = charge.cache_read, charge.cache_write_5m + charge.cache_write_1h
    prompt = read + written + charge.input
    passes = prompt / growth.size_of(charge)
    prefix, old = context.prefix * passes, (context.prefix + context.carried) * passes
    for_writes = split.cache_write_5m + split.cache_write_1h
    whole = split.cache_read + for_writes + split.input
    for_warm, again, lost = split.cache_read, 0.0, 0.0
    if before and written and read < old:
        cached = before.cache_read + before.cache_write_5m + before.cache_write_1h
        again = max(0, min(written, min(cached, old) - read))
        for_warm += again * split.read_rate
        lost = again * (for_writes / written - split.read_rate)
    warm = read + again
    warm_rate, cold_rate = for_warm / (warm or 1), (whole - lost - for_warm) / (prompt - warm or 1)
    for_prefix = prefix * warm_rate if prefix <= warm else for_warm + (prefix - warm) * cold_rate
    for_old = old * warm_rate if old <= warm else for_warm + (old - warm) * cold_rate
    return for_prefix, for_old - for_prefix, whole - lost - for_old, lost, again


def _why_rewritten(request: _Request) -> str:
    charge, _, before = request
    assert before is not None
    last_write = before if before.usage.cache_write else charge
    lifetime_ms = HOUR_MS if last_write.cache_write_1h else 5 * MINUTE_MS
    if charge.at_ms - before.at_ms > lifetime_ms:
        return causes.PAUSE
    return causes.MODEL_CHANGE if charge.model != before.model else causes.REWRITE
