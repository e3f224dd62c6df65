"""Share what is left among the requests in flight, so that their bounds all fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Size
from mcp_cost.core.settle import Allowed

# Longer than any answer in the published sessions. Other requests' holds never cut one shorter
# than this: it waits for them instead.
ROOMY_TOKENS = 32_000


class Room(NamedTuple):
    """What one limit has left for requests."""

    left: int
    held: int = 0  # The bounds in flight.
    sharers: int = 1  # The loops that draw on it.
    in_tokens: bool = False
    ahead: int = 0  # Loops that are between requests, and go before this one.

    def tokens(self, amount: int, estimate: Estimate) -> int:
        return amount if self.in_tokens else estimate.tokens_for(amount)

    def free(self, estimate: Estimate) -> int:
        """In tokens, once the loops ahead have an equal part."""
        return self.tokens((self.left - self.held) // (1 + self.ahead), estimate)


def roomy(estimate: Estimate, size: Size, was_cut: bool) -> int:
    """The length under which other requests' holds never cap this one."""
    if size.fixed or was_cut:
        return size.longest
    return min(max(ROOMY_TOKENS, 2 * estimate.output), size.longest)


def allow(rooms: Sequence[Room], estimate: Estimate, size: Size, was_cut: bool) -> Allowed | None:
    """The answer's length for a request that fits by itself. None if it must wait for holds."""
    alone = min((room.tokens(room.left, estimate) for room in rooms), default=size.longest)
    free = min((room.free(estimate) for room in rooms), default=alone)
    share = min((room.tokens(room.left // room.sharers, estimate) for room in rooms), default=alone)
    wanted = size.longest if size.fixed else min(roomy(estimate, size, was_cut), alone)
    # A request that goes by its likely cost may pass a limit, but two at once would pass it twice.
    crowded = any(room.free(estimate) < wanted for room in rooms if room.held or room.ahead)
    if crowded or (free < wanted and not estimate.by_likely):
        return None
    tokens = max(1, wanted, min(free, share))
    if size.fixed or tokens >= size.longest:
        return Allowed(
            size.longest, size.top, size.longest if size.fixed else min(wanted, size.top)
        )
    tokens = min(tokens, size.top)
    return Allowed(tokens, tokens, min(wanted, tokens), capped=True)


def common_cap(launching: Sequence[Allowed]) -> int | None:
    """An app has one cap for every request that is being sent, so that is the lowest."""
    return min(one.most for one in launching) if any(one.capped for one in launching) else None


def clash(launching: Sequence[Allowed]) -> bool:
    """Whether the common cap would be too low for one of these."""
    cap = common_cap(launching)
    return cap is not None and any(one.least > cap for one in launching)
