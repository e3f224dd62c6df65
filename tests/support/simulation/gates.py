"""One session's gate, two ways: the core with books in memory, and the whole guard on SQLite."""

import subprocess

from mcp_cost.apps.claude_code import answers
from mcp_cost.config.settings import Settings
from mcp_cost.core import estimate, events, room, standing
from mcp_cost.core.decide import STOP, decide
from mcp_cost.core.limits import MACHINE
from mcp_cost.core.queue import Wait
from mcp_cost.core.session import Session
from mcp_cost.core.settle import FIRSTS, NEW_AGENT
from mcp_cost.providers.prices import Prices, load_table
from tests.support.steered import HEADLESS, Steered

PRICES = Prices(load_table())


def config_for(work):
    off = dict.fromkeys(("step_usd", "session_usd", "subagents_per_step"))
    return {"limits": {"rate_usd_per_min": 3, **off, **work.limits}, "on_rate_limit": "wait"}


class CoreGate:
    def __init__(self, world, job):
        config = config_for(world.work)
        values = {f"limits.{key}": value for key, value in config.pop("limits").items()}
        values.update(config, **{"subscriber.day_usd": values["limits.day_usd"]})
        self.world, self.job = world, job
        self.state = Session(job.name, Settings(values, dict.fromkeys(values, "user")))
        self.state.can = events.Abilities(gates=True, remembers=True, steers=True)
        self.state.tally.keep("session_usd", 0)
        self.alive = True

    def start(self, loop):
        if loop.agent:
            self.state.step.start_agent(loop.agent, self.world.now_ms)
            self.state.tally.brief(loop.brief)

    def request(self, loop, ticket, prompt):
        state, now_ms = self.state, self.world.now_ms
        size = answers.size_for(loop.model, {})
        measured = None if loop.agent or "" in state.tally.samples else prompt
        own = self._samples(loop.agent)
        others = ((), ()) if own else (self._samples(FIRSTS), self._samples(""))
        pending = state.tally.pending.get(loop.agent if own else NEW_AGENT, 0)
        cut = state.tally.cuts.get(loop.agent, 0)
        known = estimate.Loop(own, *others, pending, measured=measured, cut=cut, cappable=True)
        likely = estimate.sized(estimate.next_request(known, loop.model, PRICES, now_ms), size)
        flights = list(state.tally.flights.values())
        gauges = standing.measure(state, loop.agent, now_ms, self._books, flights, self._holds())
        event = events.Request(agent=loop.agent, ticket=ticket, size=size)
        decision = decide(event, state, standing.Standing(now_ms, gauges, likely))
        if decision.verdict != STOP and (decision.wait or not state.queue.lets_pass(ticket)):
            wait = decision.wait if state.queue.lets_pass(ticket) else Wait("")
            state.queue.join(ticket, wait.text, now_ms)
            return self._reply(wait_ms=wait.retry_ms)
        state.queue.leave(ticket)
        if decision.verdict == STOP:
            state.step.stop(decision.stop)
            return self._reply(refuse=decision.stop.text)
        state.tally.hold(
            ticket, loop.agent, loop.model, likely, now_ms, decision.allowed, size.longest
        )
        return self._reply()

    def launched(self, ticket):
        self.state.tally.launch([ticket])
        return self._reply()

    def respond(self, loop, ticket, usage, cost, cut):
        tally = self.state.tally
        flight = tally.release(ticket)
        sample = estimate.Sample(flight.at_ms, loop.model, usage)
        tally.remember(loop.agent, self._samples(loop.agent), sample)
        tally.add(cost, usage.output, loop.agent, self.world.now_ms)
        if cut and flight.was_cut_at(usage.output):
            tally.note_cut(loop.agent, usage.output)
        return self._reply()

    def results(self, loop, tokens):
        self.state.tally.expect(loop.agent, tokens)

    def end(self, loop):
        if loop.agent:
            self.state.step.end_agent(loop.agent)
            self.state.tally.end_agent(loop.agent)

    def kill(self):
        self.alive = False

    def _samples(self, loop):
        return self.state.tally.samples.get(loop, [])

    def _books(self, row, began_ms, resets_ms):
        return self.world.spent if row.scope == MACHINE else 0

    def _holds(self):
        return [
            standing.Held(flight.cost, False, True, at_most=flight.bound)
            for gate in self.world.gates
            if gate is not self and gate.alive
            for flight in gate.state.tally.flights.values()
        ]

    def _reply(self, **fields):
        cap = room.common_cap(self.state.tally.launching())
        return {
            **fields,
            "cap": cap,
            "wake": None if "wait_ms" in fields else self.state.queue.first,
        }


class GuardGate:
    def __init__(self, home, world, job):
        home.configure(**config_for(world.work))
        self.world = world
        self.process = subprocess.Popen(["sleep", "600"])  # Stands for its Claude Code.
        self.relay = Steered(home, job.name, world.now_ms, HEADLESS, pid=self.process.pid)

    @property
    def state(self):
        return self.relay.guard.state

    def start(self, loop):
        if loop.agent:
            self._now().start(loop.agent, bytes=3 * loop.brief)

    def request(self, loop, ticket, prompt):
        self.relay.prompt_tokens = prompt
        return self._now().send("Request", ticket=ticket, agent_id=loop.agent, model=loop.model)

    def launched(self, ticket):
        return self._now().send("Launched", launched=[ticket])

    def respond(self, loop, ticket, usage, cost, cut):
        self.relay.total_usd += cost / 1e8
        response = {
            "model": loop.model,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
        }
        ended = {"response": response, "stop_reason": "max_tokens" if cut else "tool_use"}
        return self._now().send("Response", ticket=ticket, agent_id=loop.agent, **ended)

    def results(self, loop, tokens):
        call = ("Bash", {"command": f"echo {self.world.now_ms}"}, "x" * 3 * tokens)
        self._now().tool_results(call, agent=loop.agent)

    def end(self, loop):
        self._now().send("AgentEnd", agent_id=loop.agent)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _now(self):
        self.relay.now_ms = self.world.now_ms
        return self.relay
