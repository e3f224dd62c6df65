"""How much of a team's budget a session leases: enough to cut no answer, and little more."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcp_cost.features.team.backend import EXCEEDED, HELD, REFUSED, Balance, Outcome
from mcp_cost.money import USD

OPENING = USD // 5  # Stands in for a request that there is no estimate for.
SPARE, SPARE_REQUESTS = 2 * USD, 10  # So that most requests need no word with the server.
SHARES = 8  # A slice with money to spare is at most this fraction of what the team has free.


class Need(NamedTuple):
    """What the slices must hold for the next request and those in flight. The first three rise."""

    least: int  # For its likely answer.
    fair: int  # For the length under which it waits for other requests instead of being capped.
    whole: int  # For every running loop's longest answer.
    in_flight: int
    likely: int  # This request's own cost.

    @property
    def spare(self) -> int:
        return max(SPARE, SPARE_REQUESTS * self.likely)


def size(lease: Mapping[str, int], balances: Sequence[Balance]) -> int | Outcome:
    """What to reserve, or the answer if it is to reserve nothing.

    A lease gives what the session lacks of each figure of its `Need`, and `most` with the spare.
    `stuck_at` is what the team had unspent throughout a wait that has gone on too long.
    The first release's have only `least` and `most`.
    """
    least, most = lease["least"], lease["most"]
    whole = lease.get("whole", least)
    free = min((row.remaining for row in balances), default=SHARES * most)
    at_best = min((row.remaining + row.held for row in balances), default=free)
    is_ample = free >= SHARES * most
    if lease.get("ahead") and not is_ample:
        return Outcome(REFUSED, EXCEEDED, "too little is left")
    # Taking a part could leave two sessions each waiting for the other's.
    worth_a_wait = least <= at_best != lease.get("stuck_at")
    if worth_a_wait and free < min(lease.get("fair", free), at_best):
        return Outcome(REFUSED, HELD, "the rest is held for other sessions", amount=at_best)
    amount = most if is_ample else min(whole, free)
    if amount >= (refused := lease.get("refused", amount + 1)):  # The balances do not tell all.
        amount = whole if whole < refused else refused // 2
    return max(least, amount)
