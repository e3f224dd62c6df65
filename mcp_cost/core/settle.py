"""A session's own tally: totals that never go down, whatever happens to the store."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core import payers
from mcp_cost.core.estimate import SAMPLES, Estimate, Sample
from mcp_cost.core.events import SEARCH, Event, SideCall
from mcp_cost.core.limits import AGENT, LIMITS, OUTPUT, Limit
from mcp_cost.core.periods import WINDOW, WINDOW_MS
from mcp_cost.core.record import Record

FIRSTS = "firsts"  # Beside each loop's samples: the subagents' first requests.
NEW_AGENT = "new"  # Beside each loop's pending tokens: the longest brief just given.
BILLED = ":billed"  # After a limit's key: its total without what a plan paid for.
HOLD_MS = 15 * MINUTE_MS  # For a request whose end nothing reports.
BOUND_HOLD_MS = HOUR_MS  # The longest answer takes over half of this.
# An app adds floats and we round each request, so the two differ by a trifle: $0.00001.
NOISE = 1000


class Allowed(NamedTuple):
    """How long a request's answer may be."""

    tokens: int = 0  # What money is held for.
    most: int = 0  # The highest and the lowest cap that it may be sent with.
    least: int = 0
    capped: bool = False


class Flight(Record):
    """A request that was admitted and is not yet settled."""

    agent: str
    model: str
    at_ms: int
    total: int  # The app's total when it went out, and the responses seen since.
    cost: int  # What it will likely take, in money and in tokens.
    output: int
    bound: int = 0  # The most that it can cost.
    allowed: Allowed = Allowed()
    longest: int = 0  # Its answer's own maximum.
    launched: bool = False  # It has been sent, so no later cap reaches it.
    kind: str = ""  # That of a side call.
    unexplained: int | None = None  # The run's, when it went out.
    fast: bool = False
    payer: str = ""
    provider: str = ""

    def was_cut_at(self, output: int) -> bool:
        """Whether an answer that reached a maximum here reached a cap, and not its own."""
        return output < min(self.longest, self.allowed.most + self.allowed.capped)


class Run(Record):
    """This process's totals."""

    since_ms: int
    total: int  # The app's own, at the last report.
    growth: int = 0  # How far that has grown since `since_ms`.
    listed: int = 0  # What the responses we saw come to at list prices.
    excess: int = 0  # The rest of the growth: side calls, and responses cut short.


def limit_counted(key: str) -> Limit:
    """The limit that one of a tally's totals is for."""
    return LIMITS[key.removesuffix(BILLED)]


class Tally:
    def __init__(self) -> None:
        self.totals: dict[str, list[int]] = {}  # Key: when its period began, and the least spent.
        self.burn: list[list[int]] = []  # Time and cost of this process's recent spend.
        self.agent_spend: dict[str, int] = {}
        self.run: Run | None = None
        self.flights: dict[str, Flight] = {}
        self.samples: dict[str, list[Sample]] = {}  # Each loop's last requests.
        self.pending: dict[str, int] = {}  # Tokens that each loop's next prompt adds.
        self.cuts: dict[str, int] = {}  # Where our cap cut a loop's last answer.
        self.answers_as: dict[str, str] = {}  # The model behind a name that tells nothing.
        self.search_cost = 0  # What the last web search came to.

    def used(
        self, limit: Limit, began_ms: int, agent: str, now_ms: int, *, billed: bool = False
    ) -> int:
        if limit.scope == AGENT:
            return self.agent_spend.get(agent, 0)
        if limit.period == WINDOW:
            return sum(cost for at_ms, cost in self.burn if began_ms <= at_ms <= now_ms + HOUR_MS)
        total_began_ms, total = self.totals.get(limit.key + BILLED * billed, (0, 0))
        # Not ==, so that a clock set back does not start the period afresh.
        return total if total_began_ms >= began_ms else 0

    def keep(self, key: str, began_ms: int, used: int = 0) -> None:
        """Count toward a limit from now on, and from no less than `used`."""
        if self.totals.get(key, (-1,))[0] < began_ms:
            self.totals[key] = [began_ms, 0]
        # With a request in flight, `used` may hold a line that `add` is about to count.
        if not self.flights:
            self.totals[key][1] = max(self.totals[key][1], used)

    def add(self, cost: int, output: int, agent: str, now_ms: int, payer: str = "") -> None:
        for key, total in self.totals.items():
            if payer != payers.PLAN or not key.endswith(BILLED):
                total[1] += output if limit_counted(key).unit == OUTPUT else cost
        if agent:
            self.agent_spend[agent] = self.agent_spend.get(agent, 0) + cost
        at_ms = now_ms + -now_ms % 10_000  # Ten-second steps keep the state small.
        if self.burn and self.burn[-1][0] == at_ms:
            self.burn[-1][1] += cost
        else:
            recent = [entry for entry in self.burn if abs(at_ms - entry[0]) <= WINDOW_MS]
            self.burn = [*recent, [at_ms, cost]]

    def recount(self) -> None:
        """Go by the store again, whose past spend the user has given new prices."""
        self.totals, self.burn, self.agent_spend = {}, [], {}

    def remember(self, loop: str, past: Sequence[Sample], sample: Sample) -> None:
        self.samples[loop] = [*past[1 - SAMPLES :], sample]
        if loop and not past:
            self.samples[FIRSTS] = [*self.samples.get(FIRSTS, [])[1 - SAMPLES :], sample]
        self.pending.pop(loop, None)
        self.cuts.pop(loop, None)

    def fork(self, agent: str, past: Sequence[Sample]) -> None:
        self.samples[agent] = list(past)

    def expect(self, loop: str, tokens: int) -> None:
        """This much will be added to the loop's next prompt."""
        self.pending[loop] = tokens

    def brief(self, tokens: int) -> None:
        """Nothing ties a spawn to the subagent that it starts, so the longest stands for all."""
        self.pending[NEW_AGENT] = max(tokens, self.pending.get(NEW_AGENT, 0))

    def note_cut(self, loop: str, tokens: int) -> None:
        self.cuts[loop] = tokens

    def note_model(self, requested: str, model: str) -> None:
        self.answers_as[requested] = model

    def new_step(self) -> None:
        self.cuts.pop("", None)
        self.pending.pop(NEW_AGENT, None)

    def hold(
        self, event: Event, estimate: Estimate, allowed: Allowed, now_ms: int, payer: str
    ) -> None:
        run = self.run
        self.flights[event.ticket] = Flight(
            agent=event.agent,
            model=event.model,
            at_ms=now_ms,
            total=run.total if run else 0,
            cost=estimate.likely,
            output=estimate.output,
            bound=estimate.bound(allowed.tokens) if allowed.tokens else estimate.likely,
            allowed=allowed,
            longest=event.size.longest,
            kind=event.kind if isinstance(event, SideCall) else "",
            unexplained=run.total - run.listed if run else None,
            fast=event.size.fast,
            payer=payer,
            provider=event.provider,
        )

    def tickets_of(self, agent: str) -> list[str]:
        """Oldest first."""
        return [ticket for ticket, flight in self.flights.items() if flight.agent == agent]

    def launch(self, tickets: Iterable[str]) -> None:
        for ticket in set(tickets) & set(self.flights):
            self.flights[ticket].launched = True

    def launching(self) -> list[Allowed]:
        return [f.allowed for f in self.flights.values() if f.allowed.tokens and not f.launched]

    def release(self, ticket: str, total: int | None = None) -> Flight | None:
        """`total` is the app's, which is all that tells what a search cost."""
        flight = self.flights.pop(ticket, None)
        if flight and flight.kind == SEARCH and self.run and total is not None:
            if flight.unexplained is not None:
                cost = total - self.run.listed - flight.unexplained
                self.search_cost = cost if cost > NOISE else self.search_cost
            for other in self.flights.values():  # Their share of the total can no longer be told.
                other.unexplained = None
        return flight

    def unbooked(self) -> int:
        """Spend in the app's total that may yet turn out to be a response in flight."""
        run = self.run
        return max(0, run.growth - run.listed - run.excess) if run and self.flights else 0

    def expired(self, now_ms: int, after_ms: int) -> list[str]:
        return [name for name, f in self.flights.items() if abs(now_ms - f.at_ms) > after_ms]

    def end_agent(self, agent: str) -> None:
        for kept in (self.samples, self.agent_spend, self.pending, self.cuts):
            kept.pop(agent, None)

    def explain(self, listed: int) -> None:
        """This much of the app's total is a response that we saw."""
        if self.run:
            self.run.listed += listed
        for flight in self.flights.values():
            flight.total += listed

    def take_total(self, total: int, now_ms: int, payer: str = "") -> int:
        """Count what the app's total holds beyond our responses; return how that changed."""
        # Whatever the total first holds belongs to earlier runs, or to a fork's parent.
        run = self.run = self.run or Run(since_ms=now_ms, total=total)
        run.since_ms = min(run.since_ms, now_ms)
        run.growth += max(0, total - run.total)
        run.total = total
        # A response still in flight may be in the total already. Its hold stands for it.
        unexplained = run.growth - run.listed
        in_flight = sum(flight.cost for flight in self.flights.values())
        excess = min(unexplained, max(run.excess, unexplained - in_flight))
        excess = excess if excess > NOISE else 0
        change, run.excess = excess - run.excess, excess
        if change:
            self.add(change, 0, "", now_ms, payer)
        return change
