"""A session's own tally: totals that never go down, whatever happens to the store."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core.estimate import SAMPLES, Estimate, Sample
from mcp_cost.core.limits import AGENT, LIMITS, OUTPUT, Limit
from mcp_cost.core.periods import WINDOW, WINDOW_MS
from mcp_cost.hints import Record

ANY_LOOP = "*"
HOLD_MS = 15 * MINUTE_MS  # Longer than a harness lets a request run.
# A harness adds floats and we round each request, so the two differ by a trifle: $0.00001.
NOISE = 1000


class Flight(Record):
    """A request that was admitted and is not yet settled."""

    agent: str
    model: str
    at_ms: int
    total: int  # The harness's total when it went out.
    guess: bool  # Its loop had no past to estimate it from.
    cost: int  # What is held for it, in money and in tokens.
    output: int


class Run(Record):
    """This process's totals."""

    since_ms: int
    total: int  # The harness's own, at the last report.
    growth: int = 0  # How far that has grown since `since_ms`.
    listed: int = 0  # What the responses we saw come to at list prices.
    excess: int = 0  # The rest of the growth: side calls, and responses cut short.


class Tally:
    def __init__(self) -> None:
        self.floors: dict[str, list[int]] = {}  # Key: when its period began, and the least spent.
        self.burn: list[list[int]] = []  # Time and cost of this process's recent spend.
        self.agent_spend: dict[str, int] = {}
        self.run: Run | None = None
        self.flights: dict[str, Flight] = {}
        self.samples: dict[str, list[Sample]] = {}  # Each loop's last requests.

    def used(self, limit: Limit, began_ms: int, agent: str, now_ms: int) -> int:
        if limit.scope == AGENT:
            return self.agent_spend.get(agent, 0)
        if limit.period == WINDOW:
            return sum(cost for at_ms, cost in self.burn if began_ms <= at_ms <= now_ms + HOUR_MS)
        floor_began_ms, floor = self.floors.get(limit.key, (0, 0))
        # Not ==, so that a clock set back does not start the period afresh.
        return floor if floor_began_ms >= began_ms else 0

    def keep(self, key: str, began_ms: int, used: int = 0) -> None:
        """Count toward a limit from now on, and from no less than `used`."""
        if self.floors.get(key, (-1,))[0] < began_ms:
            self.floors[key] = [began_ms, 0]
        # With a request in flight, `used` may hold a line that `add` is about to count.
        if not self.flights:
            self.floors[key][1] = max(self.floors[key][1], used)

    def add(self, cost: int, output: int, agent: str, now_ms: int) -> None:
        for key, floor in self.floors.items():
            floor[1] += output if LIMITS[key].unit == OUTPUT else cost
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
        self.floors, self.burn, self.agent_spend = {}, [], {}

    def remember(self, loop: str, past: list[Sample], sample: Sample) -> None:
        self.samples[loop] = [*past[1 - SAMPLES :], sample]

    def hold(self, ticket: str, agent: str, model: str, estimate: Estimate, now_ms: int) -> Flight:
        self.flights[ticket] = Flight(
            agent=agent,
            model=model,
            at_ms=now_ms,
            total=self.run.total if self.run else 0,
            guess=not estimate.certain,
            cost=estimate.likely,
            output=estimate.output,
        )
        return self.flights[ticket]

    def release(self, ticket: str) -> Flight | None:
        return self.flights.pop(ticket, None)

    def expired(self, now_ms: int) -> list[str]:
        return [name for name, one in self.flights.items() if abs(now_ms - one.at_ms) > HOLD_MS]

    def end_agent(self, agent: str) -> None:
        self.samples.pop(agent, None)
        self.agent_spend.pop(agent, None)

    def explain(self, listed: int) -> None:
        """This much of the harness's total is a response that we saw."""
        if self.run:
            self.run.listed += listed

    def take_total(self, total: int, now_ms: int) -> int:
        """Count what the harness's total holds beyond our responses; return how that changed."""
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
            self.add(change, 0, "", now_ms)
        return change
