"""When a running session refreshes its cache, and which lifetime it asks for.

The session's memory holds the plan (`lifetime`, `habits`, `planned_ms`); `pause`, the time of the
request that began the pause and how many refreshes it has had; `tried_ms`, when one was last
proposed; and `missed`, once one has missed the cache.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from mcp_cost.clock import DAY_MS, SECOND_MS
from mcp_cost.core import events
from mcp_cost.core.estimate import Sample
from mcp_cost.features.save import CACHE, cache, plan
from mcp_cost.features.save.cache import Lifetime
from mcp_cost.features.save.habits import MOST_REFRESHES, Habits
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.money import show_usd
from mcp_cost.providers.prices import canonical

# Any later, as after the computer slept, and the refresh may itself pay for a whole rewrite.
_TOO_LATE_MS = 10 * SECOND_MS
_RETRY_MS = 5 * SECOND_MS  # Other requests' holds may have been in the way.
_READERS = ("", events.COMPACTION, events.REFRESH)  # The requests that send the conversation.


class Cached(NamedTuple):
    """What the main conversation has in the cache."""

    last: Sample
    lifetime: Lifetime
    read_ms: int  # When a request or a refresh last renewed it.

    @property
    def expires_ms(self) -> int:
        return self.read_ms + self.lifetime.lasts_ms


class Keeper:
    def __init__(self, check: Check, *, is_on: bool) -> None:
        self.check, self.is_on, self.memory = check, is_on, check.memory("save")

    def new_plan(self) -> dict[str, Any] | None:
        check = self.check
        is_recent = 0 <= check.now_ms - self.memory.get("planned_ms", 0) < DAY_MS
        if is_recent and not check.at(events.SessionStart):
            return None
        found = plan.current(check.db, check.prices, check.now_ms)
        lifetime = found.lifetime and found.lifetime.name
        return {"lifetime": lifetime, "habits": found.habits, "planned_ms": check.now_ms}

    def choose_lifetime(self) -> None:
        """A change would lose a warm cache, so it waits for a cold one."""
        check, held = self.check, self._cached()
        if not (held and check.now_ms < held.expires_ms and self._is_on_model(held)):
            check.state.conversation.cache_for(self.memory.get("lifetime") if self.is_on else None)

    def next_try_ms(self) -> int | None:
        """When the app is to propose a refresh, if at all."""
        held = self._worth_keeping()
        if held is None:
            return None
        due_ms = held.read_ms + held.lifetime.refresh_after_ms
        at_ms = max(due_ms, self.memory.get("tried_ms", 0) + _RETRY_MS)
        return at_ms if at_ms < held.expires_ms - _TOO_LATE_MS else None

    def wants_refresh(self) -> bool:
        call, held = self.check.event, self._worth_keeping()
        # A `max_tokens` of the user's own replaces ours, and would buy a whole answer.
        if held is None or not isinstance(call, events.SideCall) or call.size.longest != 1:
            return False
        is_due = self.check.now_ms >= held.read_ms + held.lifetime.refresh_after_ms
        return is_due and self._is_on_model(held)

    def note_refresh(self) -> None:
        check, held, row = self.check, self._cached(), self.check.booked
        if check.at(events.SideCall):
            self.memory["tried_ms"] = check.now_ms
        elif held is None:  # The conversation was cleared or compacted meanwhile.
            return
        elif row is None:  # With no answer, there is no telling what it renewed or cost.
            self.memory["pause"] = [held.last.at_ms, MOST_REFRESHES]
        elif row.at_ms < held.last.at_ms:  # The work went on meanwhile.
            return
        else:
            self.memory["pause"] = [held.last.at_ms, self._made(held) + 1]
            check.state.conversation.keep_warm(row.at_ms)
            if cache.missed(row.usage, cache.cached(held.last.usage)):
                self.memory["missed"] = True
                text = (
                    f"A refresh missed the prompt cache and cost {show_usd(row.cost)}, "
                    "so this session makes no more."
                )
                check.tell_user(text)
                check.log("notice", CACHE, text)

    def _worth_keeping(self) -> Cached | None:
        check, state = self.check, self.check.state
        if not (self.is_on and "habits" in self.memory) or self.memory.get("missed"):
            return None
        if state.ended or state.step.stopped or state.queue.question:
            return None
        busy = any(not one.agent and one.kind in _READERS for one in state.tally.flights.values())
        # Only a conversation that this process has sent can be sent again.
        held = None if busy or "" not in state.tally.samples else self._cached()
        if held is None or not cache.can_refresh(held.last.model):
            return None
        if not held.read_ms <= check.now_ms < held.expires_ms - _TOO_LATE_MS:
            return None
        last, lifetime = held.last, held.lifetime
        stakes = cache.stakes(check.prices, last.model, last.usage, lifetime, check.now_ms)
        habits = Habits(*self.memory["habits"][lifetime.name])
        return held if self._made(held) < habits.refreshes_worth(stakes) else None

    def _made(self, held: Cached) -> int:
        began_ms, made = self.memory.get("pause", (0, 0))
        return int(made) if began_ms == held.last.at_ms else 0

    def _cached(self) -> Cached | None:
        conversation, past = self.check.state.conversation, facts.samples(self.check, "")
        if not past or conversation.compacted_ms >= past[-1].at_ms:
            return None
        shown = [cache.lifetime_of(one.usage) for one in reversed(past)]
        lifetime = next(filter(None, shown), None)
        if lifetime is None:  # Its latest requests wrote nothing, or nothing is being cached.
            return None
        return Cached(past[-1], lifetime, max(past[-1].at_ms, conversation.refreshed_ms))

    def _is_on_model(self, held: Cached) -> bool:
        """A name that tells nothing, such as `opusplan`, is taken for the last request's model."""
        model = self.check.event.model
        model = self.check.state.tally.answers_as.get(model, model)
        return not self.check.prices.knows(model) or canonical(model) == canonical(held.last.model)
