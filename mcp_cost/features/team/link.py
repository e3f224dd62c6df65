"""What this machine last heard from a team's server, and when to try a silent one again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mcp_cost.clock import MINUTE_MS, SECOND_MS
from mcp_cost.features.team.backend import (
    EXCEEDED,
    GONE,
    GRANTED,
    REFUSED,
    UNREACHABLE,
    Balance,
    Outcome,
)
from mcp_cost.features.team.queries import LONGEST_WAIT_MS
from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta

FIRST_BACKOFF_MS = 15 * SECOND_MS
LONGEST_BACKOFF_MS = 5 * MINUTE_MS
MOST_STOPS = 100


class Link(NamedTuple):
    balances: Sequence[Balance] = ()
    balances_ms: int = 0
    frozen: bool = False
    refusal: str = ""  # Of the last request, unless it was only for want of budget.
    outage: str = ""
    outage_ms: int = 0  # When it began.
    failures: int = 0
    retry_ms: int = 0
    undercharged: int = 0  # Cycles charges no more than is left.
    stops: Sequence[Sequence[str]] = ()  # The key and repository of each one not yet reported.
    starting: bool = False  # A courier was started, and has yet to finish sending.
    rung_ns: int = 0  # When a round was last asked for.
    round_ns: int = 0  # When the courier began the last round that it has finished.

    def backing_off(self, now_ms: int) -> bool:
        return 0 < self.retry_ms - now_ms <= LONGEST_WAIT_MS


def load(db: Db, route: str) -> Link:
    saved = get_meta(db, f"team:{route}", {})
    link = Link(**{name: saved[name] for name in Link._fields if name in saved})
    return link._replace(balances=[Balance(*row) for row in link.balances])


def stop_backing_off(db: Db, route: str) -> None:
    if load(db, route).retry_ms:
        _change(db, route, retry_ms=0)


def set_starting(db: Db, route: str, starting: bool) -> None:
    if load(db, route).starting != starting:
        _change(db, route, starting=starting)


def ask_for_round(db: Db, route: str, now_ns: int) -> None:
    _change(db, route, rung_ns=now_ns)


def end_round(db: Db, route: str, began_ns: int) -> None:
    _change(db, route, round_ns=began_ns)


def add_stop(db: Db, route: str, key: str, repository: str) -> None:
    with Transaction(db):
        others = [stop for stop in load(db, route).stops if stop[0] != key]
        _change(db, route, stops=[*others, [key, repository]][-MOST_STOPS:])


def remove_stop(db: Db, route: str, key: str) -> None:
    with Transaction(db):
        _change(db, route, stops=[stop for stop in load(db, route).stops if stop[0] != key])


def note(db: Db, route: str, outcome: Outcome, now_ms: int, **changes: int) -> None:
    with Transaction(db):
        link = load(db, route)
        if outcome.status == UNREACHABLE:
            wait_ms = min(FIRST_BACKOFF_MS << min(link.failures, 10), LONGEST_BACKOFF_MS)
            link = link._replace(
                outage=outcome.why,
                outage_ms=link.outage_ms or now_ms,
                failures=link.failures + 1,
                retry_ms=now_ms + min(max(wait_ms, outcome.retry_after_ms), LONGEST_WAIT_MS),
            )
        else:
            faulty = outcome.status == REFUSED and outcome.code not in (EXCEEDED, GONE)
            link = link._replace(outage="", outage_ms=0, failures=0, retry_ms=0)
            link = link._replace(refusal=outcome.why if faulty else "")
        if outcome.balances is not None:
            frozen = outcome.status == GRANTED and outcome.code == "BUDGET_FROZEN"
            link = link._replace(balances=outcome.balances, balances_ms=now_ms, frozen=frozen)
        set_meta(db, f"team:{route}", {**link._asdict(), **changes})


def _change(db: Db, route: str, **fields: object) -> None:
    with Transaction(db):
        set_meta(db, f"team:{route}", {**load(db, route)._asdict(), **fields})
