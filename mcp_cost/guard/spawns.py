"""Count subagents as they start and end."""

from __future__ import annotations

from mcp_cost.core.decide import decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import AgentStart, Event, Spawn
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import Check
from mcp_cost.ledger import sessions


def on_spawn(check: Check, spawn: Spawn) -> None:
    """The check and the count share one lock, so a burst cannot slip between them."""
    step, stop = check.state.step, weigh(check, spawn)
    if stop and not stop.alone:
        check.answer.deny = stop.text
    elif spawn.resumes:
        return
    elif stop and check.deny(stop.keys[0], stop.text, managed=stop.managed):
        if check.first_time(f"spawns:{step.step_ms}"):
            check.tell_user(f"{stop.text} /mcp-cost:limit {stop.keys[0]} N changes the limit.")
    else:
        listeners.ask(check, lambda listener: listener.judge(check, spawn))
        if not check.answer.deny:
            step.count_spawn(spawn.id, check.now_ms)
            check.state.tally.brief(spawn.tokens)


def weigh(check: Check, spawn: Spawn) -> Stop | None:
    return decide(spawn, check.state, Standing(check.now_ms, facts.measure(check), Estimate())).stop


def on_start(check: Check, start: AgentStart) -> None:
    check.state.step.start_agent(check.agent, check.now_ms)
    if start.is_fork and not facts.samples(check, check.agent):
        check.state.tally.fork(check.agent, facts.samples(check, ""))
    sessions.note_agent(check.db, check.state.session, check.agent, start.agent_type)


def on_end(check: Check, _: Event) -> None:
    """Forget the agent, so that the state stays small through hundreds of them."""
    if check.agent:
        check.state.step.end_agent(check.agent)
        check.state.tally.end_agent(check.agent)
