"""Everything a guard remembers about one session. Each piece is changed only by its own methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcp_cost import origins
from mcp_cost.core.events import Abilities, Command, Prompt
from mcp_cost.core.notices import Notices
from mcp_cost.core.overrides import Overrides
from mcp_cost.core.queue import Queue
from mcp_cost.core.settle import Tally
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
