"""Count subagents as they start and end."""

from __future__ import annotations

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.decide import Stop
from mcp_cost.core.session import HOOKS
from mcp_cost.guard import metering, parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.store import sessions

# A spawn that the user declined, or an agent that died, sends no event to say so.
STARTS_WITHIN_MS = MINUTE_MS
SILENT_FOR_MS = 30 * MINUTE_MS
_PENDING = "spawn:"


def running(turn: Turn) -> int:
    """Subagents at work, and spawns just admitted."""
    return sum(until_ms > turn.now_ms for until_ms in turn.state.running.values())


def on_spawn(turn: Turn) -> None:
    admit(turn, turn.text("subagent_type"), turn.text("model"))


def admit(turn: Turn, agent_type: str, model: str) -> None:
    """The check and the count share one lock, so a burst cannot slip between them."""
    state = turn.state
    if state.stop and turn.stance == "enforce":
        turn.answer.deny = state.stop.text
        return
    if (reason := _over_cap(turn)) and turn.deny(
        "subagents_per_step", reason[0], managed=reason[1]
    ):
        if turn.first_time(f"spawns:{state.step_ms}"):
            turn.tell_user(f"{reason[0]} /mcp-cost:limit subagents_per_step N changes the limit.")
        return
    parts.ask(turn, lambda part: part.on_spawn(turn, agent_type, model))
    if not turn.answer.deny:
        state.spawns += 1
        state.running[_PENDING + turn.text("tool_use_id")] = turn.now_ms + STARTS_WITHIN_MS


def on_start(turn: Turn) -> None:
    state = turn.state
    state.running = {name: until for name, until in state.running.items() if until > turn.now_ms}
    pending = next((name for name in state.running if name.startswith(_PENDING)), None)
    state.running.pop(pending or "", None)
    state.running[turn.agent] = turn.now_ms + SILENT_FOR_MS
    sessions.note_agent(turn.db, state.session, turn.agent, turn.text("agent_type"))
    if state.way != HOOKS:
        return
    # Without the relay, a workflow's agents are first seen here, too late to refuse just one.
    if turn.text("agent_type") == "workflow-subagent":
        if not state.stop and (reason := _over_cap(turn)):
            text = f"Stopped a workflow. {reason[0]}\nIt resets with your next prompt."
            turn.stop(Stop(("subagents_per_step",), text, managed=reason[1]))
        state.spawns += 1
    estimate = gauges.next_request(turn, turn.agent)
    metering.hold(turn, f"{state.session}:{turn.agent}", turn.agent, estimate, "")


def on_activity(turn: Turn) -> None:
    if turn.agent in turn.state.running:
        turn.state.running[turn.agent] = turn.now_ms + SILENT_FOR_MS


def on_end(turn: Turn) -> None:
    """Forget the agent, so that the pin stays small through hundreds of them."""
    state = turn.state
    if turn.agent:
        for memory in (state.running, state.samples, state.repeats, state.agent_spend):
            memory.pop(turn.agent, None)


def _over_cap(turn: Turn) -> tuple[str, bool] | None:
    state, key = turn.state, "subagents_per_step"
    limit, managed = gauges.limit_of(state, key, turn.now_ms)
    bound = gauges.managed_bound(state, key)
    if limit is None or state.spawns < limit:
        return None
    reason = (
        f"This step has started {state.spawns} subagents, and the limit is {limit}. "
        "Do the remaining work without new ones."
    )
    return reason, managed or (bound is not None and state.spawns >= bound)
