"""Everything a guard remembers about one session. Each piece is changed only by its own methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mcp_cost.core import origins, payers
from mcp_cost.core.estimate import Loop, Sample
from mcp_cost.core.events import Abilities, Command, Prompt
from mcp_cost.core.notices import Notices
from mcp_cost.core.overrides import Overrides
from mcp_cost.core.queue import Queue
from mcp_cost.core.settle import FIRSTS, NEW_AGENT, Tally
from mcp_cost.core.step import Step

if TYPE_CHECKING:
    from mcp_cost.config.settings import Settings


class Conversation:
    """The main loop, and the account that pays for it."""

    def __init__(self) -> None:
        self.model = ""
        self.context_tokens: int | None = None  # As the app reports them.
        self.context_window: int | None = None
        self.compacts_at: int | None = None  # The size at which the app compacts by itself.
        self.compacted_ms = 0
        self.subscriber = False
        self.extra = False  # Its requests are of a kind that no plan covers, such as fast mode,
        self.asks_extra = False  # and its last one was set up to be.
        self.refreshed_ms = 0  # When a refresh last kept its cache warm.
        # What the app is asked to use in place of its own choice.
        self.cache_lifetime: str | None = None  # 5m or 1h
        self.compaction_window: int | None = None

    def note(self, model: str = "", window: int | None = None) -> None:
        self.model, self.context_window = model or self.model, window or self.context_window

    def measure(self, tokens: int | None, window: int | None) -> None:
        self.context_tokens, self.context_window = tokens, window

    def expect_compaction(self, tokens: int | None) -> None:
        self.compacts_at = tokens

    def compact(self, now_ms: int) -> None:
        self.context_tokens, self.compacted_ms = None, now_ms

    def keep_warm(self, at_ms: int) -> None:
        self.refreshed_ms = at_ms

    def cache_for(self, lifetime: str | None) -> None:
        self.cache_lifetime = lifetime

    def compact_within(self, window: int | None) -> None:
        self.compaction_window = window

    def ask_for(self, *, extra: bool) -> None:
        """A setting may not tell all, so the last response counts too until the setting changes."""
        if extra or self.asks_extra:
            self.extra = extra
        self.asks_extra = extra

    def served(self, *, extra: bool) -> None:
        self.extra = extra

    def bill_to(self, *, subscriber: bool) -> None:
        self.subscriber = subscriber


class Allowance:
    """What the limits know of a subscriber's allowance. Shares are in the units of that limit."""

    def __init__(self) -> None:
        self.week_is_measured = False
        self.overage_until_ms = 0  # A window is full, so whatever is served is paid for.
        self.taken_in_ms = 0  # The step that the next two are of.
        self.taken = 0
        self.taken_per_cost = 0.0

    def follow(self, *, measured: bool, overage_until_ms: int) -> None:
        self.week_is_measured, self.overage_until_ms = measured, overage_until_ms

    def take(self, step_ms: int, share: int, per_cost: float) -> None:
        self.taken_in_ms, self.taken, self.taken_per_cost = step_ms, share, per_cost

    def of_step(self, step_ms: int) -> tuple[int, float]:
        """The share of the week that it has taken, and how much that is for each unit of money."""
        return (self.taken, self.taken_per_cost) if step_ms == self.taken_in_ms else (0, 0)


class Session:
    """Its own fields say which session it is, and are set where it is opened."""

    def __init__(self, session: str, settings: Settings) -> None:
        self.session = session
        self.settings = settings
        self.slot = session  # Its row in the store.
        self.root = session  # Whose budget it spends.
        self.nested = False
        self.project = ""  # The folder it started in.
        self.transcript = ""
        self.process = ""
        self.app = ""
        self.way = ""  # How its events reach the guard; empty if no guard has seen the session.
        self.can = Abilities()
        self.seen_ms = 0
        self.ended = False
        self.forked_ms = 0  # Older charges are another's, read or not.
        self.guessed = False  # It began on a config that could not be read whole,
        self.blind = False  # or with nothing known of what had been spent.
        self.price_file = ""  # Which refreshed price table it began with.

        self.conversation = Conversation()
        self.allowance = Allowance()
        self.overrides = Overrides()
        self.tally = Tally()
        self.step = Step()
        self.queue = Queue()
        self.notices = Notices()
        self.features: dict[str, dict[str, Any]] = {}  # Each feature's own memory, by name.

    def is_user(self, event: Prompt | Command) -> bool:
        """Whether this came from a person at work, or from the program that a person ran."""
        if self.nested or event.agent or event.origin not in origins.PROMPTERS:
            return False
        return (
            isinstance(event, Command) or event.attested or not self.step.was_scheduled(event.text)
        )

    def payer(self, now_ms: int, *, extra: bool | None = None) -> str:
        """Who pays for its next request, or for one that is known to cost `extra` or not."""
        if not self.conversation.subscriber:
            return payers.API
        extra = self.conversation.extra if extra is None else extra
        return payers.CREDITS if extra or now_ms < self.allowance.overage_until_ms else payers.PLAN

    def is_new(self, agent: str) -> bool:
        """Whether this is a subagent that has sent nothing yet."""
        return bool(agent) and agent not in self.step.begun

    def under_way(self, now_ms: int) -> set[str]:
        return set(self.step.busy(now_ms)) & set(self.step.begun)

    def loop(self, agent: str, samples: Callable[[str], Sequence[Sample]], more: int = 0) -> Loop:
        """What is known before an agent's next request, which adds `more` tokens."""
        own, main = samples(agent), self.conversation
        is_first = bool(agent and not own)
        return Loop(
            own=own,
            siblings=samples(FIRSTS) if is_first else (),
            parent=samples("") if is_first else (),
            pending=more + self.tally.pending.get(NEW_AGENT if is_first else agent, 0),
            compacted_ms=0 if agent else main.compacted_ms,
            cut=self.tally.cuts.get(agent, 0),
            hourly=main.subscriber,
            cappable=self.can.gates,
            lifetime=None if agent else main.cache_lifetime,
            refreshed_ms=0 if agent else main.refreshed_ms,
            worst_case=self.settings["worst_case"],
        )

    @property
    def has_ceiling(self) -> bool:
        """Whether an answer that cannot be shortened must fit whole."""
        return bool(self.can.gates and self.settings["worst_case"])
