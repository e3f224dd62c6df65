"""What this machine last heard from a team's server, and when to try a silent one again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mcp_cost.clock import HOUR_MS, MINUTE_MS, SECOND_MS
from mcp_cost.features.team.backend import (
    EXCEEDED,
    FROZEN,
    GONE,
    GRANTED,
    REFUSED,
    UNREACHABLE,
    ServerAnswer,
    TeamBalance,
    applying,
)
from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta

FIRST_BACKOFF_MS = 15 * SECOND_MS
LONGEST_BACKOFF_MS = 5 * MINUTE_MS
LONGEST_WAIT_MS = HOUR_MS  # Any longer, and it was dated by a clock that has since been set back.


class Known(NamedTuple):
    balances: Sequence[TeamBalance] = ()
    balances_ms: int = 0
    charged_since: int = 0  # What the server has taken from this machine since those balances.
    holds: Mapping[str, Sequence[Any]] = {}  # This machine's: amount, expiry and repository.
    role: str = ""
    contact: str = ""
    posts_alerts: bool = False
    frozen: bool = False
    refusal: str = ""  # Of the last request, unless it was only for want of budget.
    barred: str = ""  # The same for the last reservation. An outage does not undo it.
    outage: str = ""
    outage_ms: int = 0  # When it began.
    failures: int = 0
    retry_ms: int = 0
    undercharged: int = 0  # Cycles charges no more than is left.
    starting: bool = False  # The background process was started, and has yet to finish sending.
    wanted_ns: int = 0  # When a round was last asked for.
    round_ns: int = 0  # When the last round that has finished began.

    def backing_off(self, now_ms: int) -> bool:
        return 0 < self.retry_ms - now_ms <= LONGEST_WAIT_MS

    def limits(self, repository: str, now_ms: int) -> list[TeamBalance]:
        """Those that cover the repository. One whose period has ended since is whole again."""
        return [
            row._replace(remaining=row.limit, spent=0, held=0, held_here=0, resets_ms=None)
            if row.limit is not None and row.resets_ms and row.resets_ms <= now_ms
            else row
            for row in applying(self.balances, repository)
        ]

    def tightest(self, repository: str, now_ms: int) -> TeamBalance | None:
        """The limit with the least left for this machine, counting its own holds as free."""
        rows = (
            row._replace(
                remaining=0
                if row.over_limit
                else row.remaining + row.held_here - self.charged_since
            )
            for row in self.limits(repository, now_ms)
        )
        return min(rows, key=lambda row: row.remaining, default=None)


def load(db: Db, budget: str) -> Known:
    saved = get_meta(db, f"team:{budget}", {})
    known = Known(**{name: saved[name] for name in Known._fields if name in saved})
    return known._replace(balances=[TeamBalance(*row) for row in known.balances])


def change(db: Db, budget: str, **fields: Any) -> None:
    with Transaction(db):
        known = load(db, budget)
        if known._replace(**fields) != known:
            set_meta(db, f"team:{budget}", known._replace(**fields)._asdict())


def hear(db: Db, budget: str, outcome: ServerAnswer, now_ms: int) -> None:
    with Transaction(db):
        known = load(db, budget)
        if outcome.status == UNREACHABLE:
            wait_ms = min(FIRST_BACKOFF_MS << min(known.failures, 10), LONGEST_BACKOFF_MS)
            known = known._replace(
                outage=outcome.why,
                outage_ms=known.outage_ms or now_ms,
                failures=known.failures + 1,
                retry_ms=now_ms + min(max(wait_ms, outcome.retry_after_ms), LONGEST_WAIT_MS),
            )
        else:
            known = known._replace(outage="", outage_ms=0, failures=0, retry_ms=0)
            known = known._replace(refusal=lasting_refusal(outcome))
        if outcome.terms:  # PostgreSQL tells with its balances whether it would grant any.
            known = known._replace(**outcome.terms, barred=known.refusal)
        if outcome.balances is not None:
            known = _with_balances(known, outcome, now_ms)
        set_meta(db, f"team:{budget}", known._asdict())


def lasting_refusal(outcome: ServerAnswer) -> str:
    return outcome.why if outcome.status == REFUSED and outcome.code not in (EXCEEDED, GONE) else ""


def _with_balances(known: Known, outcome: ServerAnswer, now_ms: int) -> Known:
    holds = {name: hold for name, hold in known.holds.items() if hold[1] > now_ms}

    def held_here(row: TeamBalance) -> int:
        ours = (amount for amount, _, place in holds.values() if row.repository in ("", place))
        return min(row.held, sum(ours))

    return known._replace(
        balances=[row._replace(held_here=held_here(row)) for row in outcome.balances or ()],
        balances_ms=now_ms,
        charged_since=0,
        holds=holds,
        frozen=outcome.status == GRANTED and outcome.code == FROZEN,
    )
