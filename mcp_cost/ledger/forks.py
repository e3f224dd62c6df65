"""Decide which of two sessions made the requests that both transcripts hold.

A fork copies its parent's lines unmarked, and the two files may be read in either order. The
decision uses their contents alone, because file times do not survive a backup or a sync.
"""

from __future__ import annotations

from mcp_cost.ledger import copies, sessions
from mcp_cost.ledger.db import Db


def settle_ownership(db: Db, session: str) -> set[str]:
    """Credit shared requests to their makers, and return the sessions involved."""
    rivals = {*copies.owners(db, session), *copies.holders(db, session)}
    for rival in sorted(rivals):
        span = copies.shared_span(db, session, rival)
        if span is None:
            continue
        maker, copier = session, rival
        if _claim(db, rival, session, *span) < _claim(db, session, rival, *span):
            maker, copier = rival, session
        copies.hand_over(db, copier, maker, sessions.project(db, maker))
    return rivals


def _claim(db: Db, session: str, rival: str, first_ms: int, last_ms: int) -> tuple[int, int, str]:
    """The lower claim wins: born before the shared requests, then the first to go its own way."""
    own_ms = copies.first_own(db, session, rival)
    born_ms = sessions.born_ms(db, session)
    return born_ms if born_ms > first_ms else 0, last_ms if own_ms is None else own_ms, session
