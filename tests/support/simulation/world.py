"""Play a seed's work against some gates, as Claude Code and the API would, and judge the gates."""

import heapq
import itertools
from collections import Counter

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.usage import Usage
from mcp_cost.money import microcents
from tests.support.lines import NOON_MS
from tests.support.simulation.gates import PRICES, CoreGate
from tests.support.simulation.work import OWN_MAXIMUM

CACHE_MS = 5 * MINUTE_MS
# Longer than the rate window, which is all that a request can wait for with nothing in flight.
STUCK_AFTER_MS = 6 * MINUTE_MS


class World:
    """Each loop is a generator that yields how long it sleeps. `faults` is the verdict."""

    def __init__(self, work, gate=CoreGate):
        self.work, self.now_ms, self.spent = work, NOON_MS, 0
        self.by_session, self.seen, self.faults = Counter(), Counter(), []
        self.gates, self.caps, self.stopped, self.dead = [], {}, set(), set()
        self.queue, self.due, self.sleepers, self.order = [], {}, {}, itertools.count()
        self.in_flight, self.moved_ms = Counter(), NOON_MS
        for job in work.jobs:
            self._schedule(job, self._session(job, gate), job.begins_ms)
        while self.queue and not self.faults:
            self.now_ms, turn, job, task = heapq.heappop(self.queue)
            if self.due[task] == turn and job.name not in self.dead:
                self.task = task
                if (sleep_ms := next(task, None)) is not None:
                    self._schedule(job, task, sleep_ms)
        for one in self.gates:
            one.kill()

    @property
    def share_used(self):
        """Of the limit that came nearest."""
        limits = self.work.limits
        most = max(self.by_session.values(), default=0)
        own = most / microcents(limits["session_usd"]) if "session_usd" in limits else 0
        return max(own, self.spent / microcents(limits["day_usd"]))

    def _schedule(self, job, task, after_ms):
        self.due[task] = next(self.order)
        heapq.heappush(self.queue, (self.now_ms + after_ms, self.due[task], job, task))

    def _session(self, job, make_gate):
        gate = make_gate(self, job)
        self.gates.append(gate)
        if job.killed_ms:
            self._schedule(job, self._kill(job, gate), job.killed_ms - job.begins_ms)
        yield from self._loop(job, gate, job.loops[0])

    def _kill(self, job, gate):
        yield 0
        gate.kill()
        # A provider bills for what it had begun. How much is unknown, so this is the estimate.
        for flight in gate.state.tally.flights.values():
            self.spent += flight.cost
            self.seen["killed"] += 1
        self.dead.add(job.name)
        self.in_flight[job.name], self.moved_ms = 0, self.now_ms

    def _loop(self, job, gate, loop):
        gate.start(loop)
        prompt, cached, cached_ms = loop.prefix + loop.brief, 0, 0
        for number, turn in enumerate(loop.turns):
            ticket = f"{job.name}:{loop.agent}:{number}"
            reply = yield from self._ask(job, gate, loop, ticket, prompt)
            if reply.get("refuse"):
                self._judge_refusal(job, gate)
                break
            self.in_flight[job.name] += 1
            yield 10  # Claude Code reads the process's cap a moment later.
            most = self._maximum(job, loop)
            read = cached if self.now_ms - cached_ms < CACHE_MS and not turn.misses else 0
            self.seen["missed"] += turn.misses
            self.seen["not to be shortened"] += not job.shortens
            usage = Usage(0, min(turn.output, most), read, prompt - read)
            cached, cached_ms = prompt, self.now_ms
            yield 800
            self._carry_out(job, gate.launched(ticket))
            yield usage.output // 4
            cost = self._serve(job, loop, usage)
            self._carry_out(job, gate.respond(loop, ticket, usage, cost, turn.output > most))
            self.seen["cut"] += most < min(turn.output, OWN_MAXIMUM[loop.model])
            for agent in job.loops[1:] if not (loop.agent or number) else ():
                self._schedule(job, self._loop(job, gate, agent), 0)
            yield turn.pause_ms
            gate.results(loop, turn.result)
            prompt += usage.output + turn.result
        gate.end(loop)

    def _ask(self, job, gate, loop, ticket, prompt):
        began_ms = self.now_ms
        while True:
            reply = self._carry_out(job, gate.request(loop, ticket, prompt))
            if "wait_ms" not in reply:
                self.seen["waited"] += self.now_ms > began_ms
                return reply
            if (
                not self.in_flight.total()
                and self.now_ms - max(began_ms, self.moved_ms) > STUCK_AFTER_MS
            ):
                self.faults.append(f"deadlock: {ticket} waits with nothing in flight")
            self.sleepers[ticket] = self.task
            yield max(reply["wait_ms"], 1000)
            self.sleepers.pop(ticket, None)

    def _carry_out(self, job, reply):
        self.caps[job.name] = reply.get("cap")
        if task := self.sleepers.pop(reply.get("wake"), None):
            self._schedule(job, task, 1)
        return reply

    def _maximum(self, job, loop):
        own, cap = OWN_MAXIMUM[loop.model], self.caps[job.name]
        if cap and (cap > own or (cap < own and "4-5" in loop.model)):
            self.faults.append(f"bad cap: {loop.model} was sent {cap}")
        self.seen["capped"] += bool(cap and cap < own)
        return cap or own

    def _serve(self, job, loop, usage):
        cost = PRICES.price(loop.model, usage, self.now_ms).cost
        self.spent += cost
        self.by_session[job.name] += cost
        self.in_flight[job.name] -= 1
        self.moved_ms = self.now_ms
        self.seen["requests"] += 1
        if self.share_used > 1:
            self.faults.append(f"overshoot: {self.share_used:.2%} of a limit")
        return cost

    def _judge_refusal(self, job, gate):
        """Only the first: a stop ends every loop of its session."""
        if job.name in self.stopped:
            return
        self.stopped.add(job.name)
        limits, estimate = self.work.limits, gate.state.step.stopped.estimate
        left = microcents(limits["day_usd"]) - self.spent
        if "session_usd" in limits:
            left = min(left, microcents(limits["session_usd"]) - self.by_session[job.name])
        if estimate.likely <= left:
            self.seen["refused for its worst case"] += 1
            if estimate.worth_sending <= left:
                self.faults.append(f"false stop: {estimate} with {left} left")
