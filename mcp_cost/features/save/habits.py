"""How this user's pauses end, and so how many refreshes a pause is worth."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_cost.features.save import cache
from mcp_cost.features.save.cache import Lifetime, Stakes
from mcp_cost.features.save.history import PastRequest

MOST_REFRESHES = 6  # In one pause.
# In published sessions, one request in ten after a pause missed a cache that had not expired.
_HIT_PERCENT = 90


class Habits(NamedTuple):
    """Counts of pauses, for a pause's first refresh, its second, and so on."""

    made: list[int]  # It would have been made.
    needed: list[int]  # It would have been the last one needed before the work went on.

    def refreshes_worth(self, stakes: Stakes) -> int:
        """The number at which the expected saving is furthest above the expected cost."""
        best = best_gain = gain = 0
        for number, (made, needed) in enumerate(zip(self.made, self.needed), 1):
            gain += needed * stakes.rewrite * _HIT_PERCENT // 100 - made * stakes.refresh
            if gain > best_gain:
                best, best_gain = number, gain
        return min(best, MOST_REFRESHES)  # The counts may come from a store that was edited.


def learn(calls: Iterable[PastRequest], lifetime: Lifetime) -> Habits:
    # Three imagined pauses give a newcomer two refreshes, and real ones soon outweigh them.
    made = [3, 2] + [1] * (MOST_REFRESHES - 2)
    needed = [1, 1] + [0] * (MOST_REFRESHES - 2)
    for call in calls:
        lasted_ms = call.pause.lasted_ms
        if lasted_ms < lifetime.refresh_after_ms or cache.cached(call.usage) <= cache.SHARED_TOKENS:
            continue
        for n in range(min(MOST_REFRESHES, lifetime.refreshes_in(lasted_ms))):
            made[n] += 1
            if call.pause.resumed and lifetime.kept_ms(n) < lasted_ms <= lifetime.kept_ms(n + 1):
                needed[n] += 1
    return Habits(made, needed)
