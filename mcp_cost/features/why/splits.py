"""Spend by kind of token and by cause. Each of the two adds up to the ledger's total exactly."""

from __future__ import annotations

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple

from mcp_cost.apps.reading import histories
from mcp_cost.features.why import growth, kinds, reading
from mcp_cost.features.why.attribution import Attributed, attribute
from mcp_cost.guard.check import View
from mcp_cost.ledger import causes as stored
from mcp_cost.ledger.causes import OTHER
from mcp_cost.ledger.db import Db, Snapshot
from mcp_cost.providers.prices import Prices
from mcp_cost.spend import queries
from mcp_cost.spend.scope import Scope
from mcp_cost.spend.words import apportion

_METHOD = 2  # Raise it when the sharing out changes, so that stored splits are made again.


class Split(NamedTuple):
    by_kind: dict[str, int]
    by_cause: dict[str, int]  # Largest first.
    largest_context: int

    @property
    def cost(self) -> int:
        return sum(self.by_kind.values())


class Splits(NamedTuple):
    total: Split
    costs: dict[str, int]  # By session.
    complete: bool  # If time ran out, the sessions that were left count as "other".


class Span(NamedTuple):
    """One session's part of a scope."""

    session: str
    stamp: str  # It changes whenever the split could.
    cost: int
    charges: int
    kept: str | None  # The split as JSON, if it has been made.


def spans(db: Db, scope: Scope) -> Iterator[Span]:
    progress = stored.progress(db)
    for session, cost, count, *times in queries.session_spans(db, scope):
        stamp = str([_METHOD, progress.get(session), cost, count, *times])
        yield Span(session, stamp, cost, count, stored.split(db, session, stamp))


def within(seconds: float, view: View, scope: Scope) -> Splits:
    """For a caller that cannot wait for a long history. What was done is kept for next time."""
    began, state, all_read = time.monotonic(), view.state, True
    for history in filter(attrgetter("tells_causes"), histories(view.env)):
        is_own = scope.session == state.session and state.transcript
        paths = history.of_session(state.session, state.transcript) if is_own else history.files()
        all_read &= reading.catch_up(view.db, history, paths, deadline=began + seconds / 2)
    found = of_scope(view.db, view.prices, scope, began + seconds)
    return found._replace(complete=all_read and found.complete)


def of_scope(db: Db, prices: Prices, scope: Scope, deadline: float = inf) -> Splits:
    by_kind, by_cause = Counter(dict.fromkeys(kinds.NAMES, 0)), Counter[str]()
    costs, largest, complete, fresh = {}, 0, True, []
    with Snapshot(db):
        for session, stamp, cost, _, kept in spans(db, scope):
            if kept:
                split = Split(*json.loads(kept))
            elif time.monotonic() < deadline:
                split = of_session(attribute(db, prices, session, scope))
                fresh.append((session, stamp, json.dumps(split)))
            else:
                split, complete = Split({"not_yet_split": cost}, {OTHER: cost}, 0), False
            by_kind.update(split.by_kind)
            by_cause.update(split.by_cause)
            costs[session], largest = cost, max(largest, split.largest_context)
    stored.keep_splits(db, fresh)
    return Splits(Split(dict(by_kind), dict(by_cause.most_common()), largest), costs, complete)


def of_session(attributed: Attributed) -> Split:
    _, billed, pieces = attributed
    cost = sum(charge.cost for charge, _ in billed)
    by_kind = dict(zip(kinds.NAMES, map(sum, zip(*(split for _, split in billed)))))
    by_cause = summed(map(itemgetter(0, 4), pieces))
    return Split(
        apportion(by_kind, cost),
        {cause: part for cause, part in apportion(by_cause, cost).items() if part},
        max((growth.size_of(charge) for charge, _ in billed), default=0),
    )


def summed(amounts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Largest first."""
    sums: dict[str, float] = defaultdict(float)
    for name, amount in amounts:
        sums[name] += amount
    return dict(sorted(sums.items(), key=lambda entry: -entry[1]))


def largest(by_cause: Mapping[str, int], most: int) -> tuple[dict[str, int], int, int]:
    """The largest causes, and the count and cost of the rest. A rest of one is listed too."""
    ranked = list(by_cause.items())
    cut = len(ranked) if len(ranked) <= most + 1 else most
    return dict(ranked[:cut]), len(ranked[cut:]), sum(cost for _, cost in ranked[cut:])
