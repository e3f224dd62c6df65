"""One session's gate, two ways: the core with books in memory, and the whole guard on SQLite."""

import subprocess

from mcp_cost.apps.claude_code import answers, ways
from mcp_cost.config.settings import Settings
from mcp_cost.core import estimate, events, room, standing
from mcp_cost.core.decide import STOP, decide, enter
from mcp_cost.core.limits import MACHINE
from mcp_cost.core.session import Session
from mcp_cost.providers.prices import Prices, load_table
from tests.support.relay import HEADLESS, Relay

PRICES = Prices(load_table())


def config_for(work):
    off = dict.fromkeys(("step_usd", "session_usd", "subagents_per_step"))
    return {"limits": {"rate_usd_per_min": 3, **off, **work.limits}, "on_rate_limit": "wait"}


class CoreGate:
    """It gathers the facts and books the responses. The verdicts are the product's own."""

    def __init__(self, world, job):
        config = config_for(world.work)
        values = {f"limits.{key}": value for key, value in config.pop("limits").items()}
        values.update(config, **{"subscriber.day_usd": values["limits.day_usd"]})
        self.world, self.job = world, job
        self.state = Session(job.name, Settings(values, dict.fromkeys(values, "user")))
        self.state.can = ways.relay(HEADLESS, 0).can
        self.state.tally.keep("session_usd", 0)

    def start(self, loop):
        if loop.agent:
            self.state.step.start_agent(loop.agent, self.world.now_ms)
            self.state.tally.brief(loop.brief)

    def request(self, loop, ticket, prompt):
        state, now_ms = self.state, self.world.now_ms
        size = answers.size_for(loop.model, {})
        size = size._replace(fixed=size.fixed or not self.job.shortens)
        event = events.Request(agent=loop.agent, model=loop.model, ticket=ticket, size=size)
        measured = None if loop.agent or "" in state.tally.samples else prompt
        known = state.loop(loop.agent, self._samples)._replace(measured=measured)
        likely = estimate.sized(estimate.next_request(known, loop.model, PRICES, now_ms), size)
        flights = list(state.tally.flights.values())
        gauges = standing.measure(state, loop.agent, now_ms, self._books, flights, self._holds())
        found = standing.Standing(now_ms, gauges, likely)
        decision = decide(event, state, found)
        enter(event, state, decision, found)
        if decision.verdict == STOP:
            state.step.stop(decision.stop)
            return self._reply(refuse=decision.stop.text)
        return self._reply(**({"wait_ms": decision.wait.retry_ms} if decision.wait else {}))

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
        pass

    def _samples(self, loop):
        return self.state.tally.samples.get(loop, [])

    def _books(self, row, began_ms, resets_ms, billed):
        return self.world.spent if row.scope == MACHINE else 0

    def _holds(self):
        return [
            standing.Held(flight.cost, False, True, at_most=flight.bound)
            for gate in self.world.gates
            if gate is not self and gate.job.name not in self.world.dead
            for flight in gate.state.tally.flights.values()
        ]

    def _reply(self, **fields):
        cap = room.common_cap(self.state.tally.launching())
        wake = None if "wait_ms" in fields else self.state.queue.first
        return {**fields, "cap": cap, "wake": wake}


class GuardGate:
    def __init__(self, home, world, job):
        home.configure(**config_for(world.work))
        self.world = world
        self.process = subprocess.Popen(["sleep", "600"])  # Stands for its Claude Code.
        self.relay = Relay(home, job.name, world.now_ms, HEADLESS, pid=self.process.pid)
        self.relay.shortens = job.shortens

    @property
    def state(self):
        return self.relay.guard.state

    def start(self, loop):
        if loop.agent:
            self._now().start(loop.agent, bytes=round(estimate.BYTES_PER_TOKEN * loop.brief))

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
        call = (
            "Bash",
            {"command": f"echo {self.world.now_ms}"},
            "x" * round(estimate.BYTES_PER_TOKEN * tokens),
        )
        self._now().tool_results(call, agent=loop.agent)

    def end(self, loop):
        self._now().send("AgentEnd", agent_id=loop.agent)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _now(self):
        self.relay.now_ms = self.world.now_ms
        return self.relay
