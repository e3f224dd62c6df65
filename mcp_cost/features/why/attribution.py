"""Share out one session's charges among the things that caused them.

Whatever enters a context pays for being written, and for every later read until a compaction.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from mcp_cost.apps.reading import history_of
from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.features.why import causes, growth, kinds
from mcp_cost.features.why.growth import Context
from mcp_cost.features.why.kinds import Kinds
from mcp_cost.ledger import causes as stored
from mcp_cost.ledger import charges
from mcp_cost.ledger.causes import OTHER, OUTPUT, response_id
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.history import Entry
from mcp_cost.providers.prices import Prices
from mcp_cost.spend.queries import SIDE_CALL_AGENT
from mcp_cost.spend.scope import Scope

# A cause; the charge at which it arose; its tokens; how many later requests read them; and
# what it cost in all. Plain tuples, because a long history makes a million.
Piece = tuple[str, Charge, float, int, float]
_ID = itemgetter(1)  # Of an Entry.


class Attributed(NamedTuple):
    own: list[Charge]  # All of the session's.
    billed: list[tuple[Charge, Kinds]]  # Those in scope.
    pieces: list[Piece]  # Their costs add up to the charges'.


# A request, its context, and the request whose context it carries on.
_Request = tuple[Charge, Context, "Charge | None"]


def attribute(db: Db, prices: Prices, session: str, scope: Scope) -> Attributed:
    """A request outside the scope, or one that a fork copied, shapes the context at no cost."""
    own = charges.select(db, "session = ? ORDER BY at_ms", (session,))
    billed = [(c, kinds.of(c, prices)) for c in own if scope.covers(c.at_ms, c.project, c.app)]
    unplaced = {(charge.key, charge.part): split for charge, split in billed}
    waiting: dict[str, list[Charge]] = defaultdict(list)
    for charge in reversed(own):
        if not charge.part:
            waiting[response_id(charge.key)].append(charge)

    pieces: list[Piece] = []
    loops = stored.loops(db, session)
    # A fork's file repeats the start of its parent's, so the fuller one goes first.
    for entries in sorted(loops, key=lambda loop: -len(waiting.keys() & map(_ID, loop))):
        if any(map(waiting.get, map(_ID, entries))):
            pieces += _share_out(_follow(db, entries, waiting), unplaced)
    for charge, _ in billed if unplaced else ():
        if (charge.key, charge.part) in unplaced:
            pieces.append(
                (_aside(charge) if loops else _untold(charge.app), charge, 0, 0, charge.cost)
            )
    return Attributed(own, billed, pieces)


@cache
def _untold(app: str) -> str:
    history = history_of(app, {})
    return OTHER if history and history.tells_causes else f"app:{app}"


def _aside(charge: Charge) -> str:
    """The cause of a charge that is no request of any loop."""
    if charge.kind == "refresh":
        return causes.REFRESHES
    if charge.part or charge.agent == SIDE_CALL_AGENT:
        return causes.SIDE_CALLS
    # Some servers count only the answer.
    return OUTPUT if charge.output and not growth.size_of(charge) else OTHER


def _follow(db: Db, entries: Sequence[Entry], waiting: dict[str, list[Charge]]) -> list[_Request]:
    """One loop's requests, each with what its context was made of."""
    copied = charges.by_key(db, [name for name in map(_ID, entries) if name not in waiting])
    requests: list[_Request] = []
    before: Charge | None = None
    compacted, prefix = False, 0.0
    for _, name, follows_compaction, added in entries:
        compacted = compacted or follows_compaction
        queue = waiting.get(name)
        charge = queue.pop() if queue else copied.pop(name, None)
        if charge is None or not (size := growth.size_of(charge)):
            continue  # It was logged twice, or had no prompt to bill.
        if before is None:
            context = growth.first(size, added)
        elif compacted:
            context, before = growth.compacted(size, added, prefix), None
        else:
            context = growth.following(size, added, prefix, before)
        requests.append((charge, context, before))
        before, compacted, prefix = charge, False, context[0]
    return requests


def _share_out(
    requests: Sequence[_Request], unplaced: dict[tuple[str, int], Kinds]
) -> Iterator[Piece]:
    """From the last request back, so that what a token will go on to cost is always known."""
    ahead, reads, for_prefix = 0.0, 0, 0.0
    for request in reversed(requests):
        charge, (_, carried, added, kept), _ = request
        for_carried = for_added = 0.0
        split = unplaced.pop((charge.key, 0), None)
        if split:
            prefix, for_carried, for_added, lost, again = _prompt_costs(request, split)
            for_prefix += prefix
            yield OUTPUT, charge, charge.output, 0, split.output
            if lost:
                yield _why_rewritten(request), charge, again, 0, lost
            if split.web_search:
                yield "tool:WebSearch", charge, 0, 0, split.web_search
            if split.unitemised:
                yield OTHER, charge, 0, 0, split.unitemised
        each = for_added / (sum(added.values()) or 1) + ahead
        for cause, tokens in added.items():
            yield cause, charge, tokens, reads, tokens * each
        ahead = (for_carried / (carried or 1) + ahead) * kept
        reads = reads + (split is not None) if kept else 0
    for charge, (prefix, *_), _ in requests[:1]:
        yield causes.PREFIX, charge, prefix, 0, for_prefix


def _prompt_costs(request: _Request, split: Kinds) -> tuple[float, float, float, float, float]:
    """What the prefix, the carried and the added tokens cost; and a rewrite's loss and tokens.

    The cache serves a prompt from its start. Tokens that were cached before, but written again,
    pay a read here, and the rest of their price is the rewrite's.
    """
    charge, (prefix, carried, _, _), before = request
    for_input, _, for_warm, for_short, for_hour, _, _, read_rate = split
    read, written = charge.cache_read, charge.cache_write_5m + charge.cache_write_1h
    prompt = read + written + charge.input
    passes = prompt / growth.size_of(charge)
    prefix, old = prefix * passes, (prefix + carried) * passes
    whole = for_warm + for_short + for_hour + for_input
    again = lost = 0.0
    if before and written and read < old:
        cached = before.cache_read + before.cache_write_5m + before.cache_write_1h
        if read < cached:
            again = min(written, min(cached, old) - read)
            for_warm += again * read_rate
            lost = again * ((for_short + for_hour) / written - read_rate)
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
