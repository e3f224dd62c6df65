"""Temporary boosts to a window. They are remembered, as the notice goes when the boost does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta

_META = "pace_promotions"


class Promotion(NamedTuple):
    boost_percent: float
    ends_ms: int
    noted_ms: int  # When we heard of it. Nothing says when it began.

    @property
    def factor(self) -> float:
        return 1 + self.boost_percent / 100

    def ended_between(self, since_ms: int, now_ms: int) -> bool:
        return since_ms < self.ends_ms <= now_ms


def known(db: Db) -> dict[str, Promotion]:
    return {window: Promotion(*saved) for window, saved in get_meta(db, _META, {}).items()}


def note(db: Db, windows: Iterable[str], promotion: Promotion) -> None:
    before = known(db)
    changed = {w: promotion for w in windows if before.get(w, ())[:2] != promotion[:2]}
    if changed:
        with Transaction(db):
            set_meta(db, _META, {**known(db), **changed})
