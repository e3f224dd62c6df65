"""The requests that are held back, in the order in which they go, and the open question."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.core.step import Stop

# Each of them asks again this often at least, and is woken sooner when its turn comes.
HEARTBEAT_MS = 10_000
POLL_MS = 250  # Where nothing can wake it.
ANSWER_POLL_MS = 1000  # A question can be answered from another terminal.
# By whether the app has a dialog. Where it has none, nothing wakes a request, so it asks often.
_GONE_AFTER_MS = {True: 6 * HEARTBEAT_MS, False: HEARTBEAT_MS + 2_000}
STOP_HERE = "Stop here"  # Every question's first option.


class Wait(NamedTuple):
    """Room will come by itself."""

    text: str  # For the status line.
    retry_ms: int = HEARTBEAT_MS
    until_ms: int | None = None
    otherwise: Stop | None = None  # What happens instead, where a request cannot be held back.
    keys: tuple[str, ...] = ()  # The limits that would have to rise for it to go now.


class Question(NamedTuple):
    """Its second option goes on."""

    ticket: str
    keys: tuple[str, ...]  # The limits in the way, if it is about limits.
    text: str
    options: tuple[str, ...]
    amount: int = 0  # What its second option adds to them.
    about: str = ""  # Otherwise, what that option agrees to.
    asked_ms: int = 0
    times: int = 1


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[str, int] = {}  # Ticket: when it last asked.
        self.new: list[str] = []  # Those of them that would start an agent.
        self.wait: Wait | None = None  # The first one's.
        self.question: Question | None = None
        self.agreed: list[str] = []  # See `Question.about`.

    @property
    def first(self) -> str | None:
        if self.question:
            return self.question.ticket
        return min(self.waiting, key=self.new.__contains__, default=None)

    @property
    def waiting_for(self) -> str:
        if self.question:
            return "Waiting for your answer"
        return self.wait.text if self.wait else ""

    def lets_pass(self, ticket: str, *, new: bool = False) -> bool:
        """Or small requests could keep a large one waiting for ever. New agents go last."""
        first = self.first
        return first in (None, ticket) or (not (new or self.question) and first in self.new)

    def join(self, ticket: str, wait: Wait, now_ms: int, *, new: bool = False) -> None:
        if new and ticket not in self.new:
            self.new.append(ticket)
        self.waiting[ticket] = now_ms
        if wait.text:
            self.take_question(ticket)  # The limit has lifted by itself.
            self.wait = wait if ticket == self.first else self.wait

    def ask(self, question: Question) -> None:
        self.question, self.waiting[question.ticket] = question, question.asked_ms

    def take_question(self, ticket: str) -> Question | None:
        question = self.question
        if question is None or question.ticket != ticket:
            return None
        self.question = None
        return question

    def agree(self, about: str) -> None:
        self.agreed = [*self.agreed[-49:], about]

    def leave(self, ticket: str) -> None:
        self.take_question(ticket)
        self.waiting.pop(ticket, None)
        self.new = [other for other in self.new if other != ticket]

    def drop_the_silent(self, now_ms: int, *, has_dialog: bool) -> None:
        """A hook that was ended while it waited does not say so."""
        for ticket, heard_ms in list(self.waiting.items()):
            is_shown = has_dialog and self.question and self.question.ticket == ticket
            if abs(now_ms - heard_ms) > _GONE_AFTER_MS[has_dialog] and not is_shown:
                self.leave(ticket)
