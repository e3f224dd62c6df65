"""Count subagents as they start and end."""

from __future__ import annotations

from mcp_cost.core.decide import decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import AgentStart, Event, Spawn
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import estimates, gauges
from mcp_cost.store import sessions


def on_spawn(turn: Turn, spawn: Spawn) -> None:
    """The check and the count share one lock, so a burst cannot slip between them."""
    step, stop = turn.state.step, weigh(turn, spawn)
    if stop and not stop.alone:
        turn.answer.deny = stop.text
    elif spawn.resumes:
        return
    elif stop and turn.deny(stop.keys[0], stop.text, managed=stop.managed):
        if turn.first_time(f"spawns:{step.step_ms}"):
            turn.tell_user(f"{stop.text} /mcp-cost:limit {stop.keys[0]} N changes the limit.")
    else:
        parts.ask(turn, lambda part: part.on_spawn(turn, spawn))
        if not turn.answer.deny:
            step.count_spawn(spawn.id, turn.now_ms)
            turn.state.tally.brief(spawn.tokens)


def weigh(turn: Turn, spawn: Spawn) -> Stop | None:
    return decide(spawn, turn.state, Standing(turn.now_ms, gauges.measure(turn), Estimate())).stop


def on_start(turn: Turn, start: AgentStart) -> None:
    turn.state.step.start_agent(turn.agent, turn.now_ms)
    if start.is_fork and not estimates.samples(turn, turn.agent):
        turn.state.tally.fork(turn.agent, estimates.samples(turn, ""))
    sessions.note_agent(turn.db, turn.state.session, turn.agent, start.agent_type)


def on_end(turn: Turn, _: Event) -> None:
    """Forget the agent, so that the state stays small through hundreds of them."""
    if turn.agent:
        turn.state.step.end_agent(turn.agent)
        turn.state.tally.end_agent(turn.agent)
