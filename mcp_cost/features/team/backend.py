"""What a team's server does, whichever kind it is.

Amounts are integers in the budget's unit. The caller makes each key, and sending one again
changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

T = TypeVar("T")

SCHEMA = 3  # Of the database that this release works with.
DEADLINE_S = 4.0
GRANTED, REFUSED, UNREACHABLE = "granted", "refused", "unreachable"
# The refusals that are acted on. Every other code only means no.
EXCEEDED, GONE = "BUDGET_EXCEEDED", "HOLD_GONE"
HELD = "HELD"  # No server's: there would be room, but for what other requests hold.
FROZEN, MALFORMED = "BUDGET_FROZEN", "MALFORMED"


class TeamBalance(NamedTuple):
    scope: str
    remaining: int  # Below zero once overspent.
    limit: int | None = None
    spent: int = 0
    held: int = 0
    resets_ms: int | None = None
    repository: str = ""  # If it limits only the sessions in one.
    over_limit: bool = False  # Cycles then grants nothing, whatever remains.
    increase: int = 0  # The part of the limit that is only for a time.
    held_here: int = 0  # This machine's part of `held`. No server tells it.

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> TeamBalance:
        """As the database's function `balances` gives it."""
        figures = (int(row[name]) for name in ("remaining", "limit", "spent", "held", "resets_ms"))
        remaining, limit, spent, held, resets_ms = figures
        more = {"repository": row["repository"], "increase": row["increase"]}
        return cls(str(row["scope"]), remaining, limit, spent, held, resets_ms, **more)


class Expense(NamedTuple):
    """What is paid for: a tool call, or model requests."""

    amount: int
    tool: str = ""
    project: str = ""
    # As `itemised` in the database takes them. The billed ones add up to `amount`.
    lines: list[dict[str, Any]] | dict[str, int] | None = None
    repository: str = ""
    branch: str = ""
    app: str = ""


class ServerAnswer(NamedTuple):
    status: str
    code: str = ""
    why: str = ""  # Safe to print, with no full stop.
    hold: str = ""
    amount: int = 0  # Held or charged.
    ttl_ms: int | None = None  # How long the hold has left.
    caps: dict[str, Any] | None = None
    balances: Sequence[TeamBalance] | None = None
    retry_after_ms: int = 0
    # With PostgreSQL's balances: our `role`, the `contact` who can raise the budget, and whether
    # this role `posts_alerts`.
    terms: dict[str, Any] | None = None


class Backend(Protocol):
    def reserve(self, key: str, spend: Expense, ttl_ms: int) -> ServerAnswer:
        """Hold all of its amount, or refuse."""

    def commit(self, key: str, hold: str, spend: Expense) -> ServerAnswer:
        """Charge, and end the hold. GONE means that nothing was charged."""

    def release(self, key: str, hold: str) -> ServerAnswer:
        """End the hold. One that has ended already counts as released."""

    def record(self, key: str, spend: Expense, hold: str = "") -> ServerAnswer:
        """Charge, and end no hold. A server that can takes as much off `hold`."""

    def balance(self) -> ServerAnswer:
        """Every limit that a hold is counted against."""

    def note(self, what: str, *about: object) -> ServerAnswer:
        """Tell of a stop, or of this machine. A server that keeps no such record is not asked."""


def applying(balances: Sequence[TeamBalance], repository: str) -> list[TeamBalance]:
    return [row for row in balances if row.repository in ("", repository)]


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raise TimeoutError at the deadline. Socket timeouts miss name look-ups and slow drips."""
    import threading

    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:  # noqa: BLE001
            errors.append(error)

    # A daemon, because an executor's threads are waited for at exit.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError()
