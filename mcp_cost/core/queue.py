"""The requests that are held back, in the order in which they came, and the open question."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.step import Stop

# Each of them asks again this often at least, and is woken sooner when its turn comes.
HEARTBEAT_MS = 10_000
_GONE_AFTER_MS = MINUTE_MS


class Wait(NamedTuple):
    """Room will come by itself."""

    text: str  # For the status line.
    retry_ms: int = HEARTBEAT_MS
    until_ms: int | None = None
    otherwise: Stop | None = None  # What happens instead, where a request cannot be held back.


class Question(NamedTuple):
    ticket: str
    keys: tuple[str, ...]  # The limits in the way; none if it is about a cold cache.
    text: str
    options: tuple[str, ...]
    amount: int = 0  # What its second option adds.
    asked_ms: int = 0
    times: int = 1


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[str, int] = {}  # Ticket: when it last asked.
        self.waiting_for = ""
        self.question: Question | None = None

    @property
    def first(self) -> str | None:
        return self.question.ticket if self.question else next(iter(self.waiting), None)

    def lets_pass(self, ticket: str) -> bool:
        """Or small requests could keep a large one waiting for ever."""
        return self.first in (None, ticket)

    def join(self, ticket: str, why: str, now_ms: int) -> None:
        self.waiting[ticket] = now_ms
        if ticket == self.first:
            self.waiting_for = why

    def ask(self, question: Question) -> None:
        self.question = question
        self.join(question.ticket, "Waiting for your answer", question.asked_ms)

    def take_question(self, ticket: str) -> Question | None:
        question = self.question
        if question is None or question.ticket != ticket:
            return None
        self.question = None
        return question

    def leave(self, ticket: str) -> None:
        self.take_question(ticket)
        self.waiting.pop(ticket, None)

    def drop_the_silent(self, now_ms: int) -> None:
        """The one that put a question is silent for as long as the user takes."""
        for ticket, heard_ms in list(self.waiting.items()):
            asking = self.question and self.question.ticket == ticket
            if abs(now_ms - heard_ms) > _GONE_AFTER_MS and not asking:
                del self.waiting[ticket]
