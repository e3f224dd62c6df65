"""Where the harness cannot gate a request: decide at the last event before one.

Such a harness reports no response either, so a loop's hold ends with the loop's next event, or
when the transcript's line is read.
"""

from __future__ import annotations

import os

from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import AgentStart, LoopEnd, Prompt, Spawn, ToolCall, ToolResults
from mcp_cost.core.limits import SPAWNS
from mcp_cost.guard import gate, metering, notices, repeats, spawns, tools
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import estimates, gauges


def on_prompt(turn: Turn, prompt: Prompt) -> None:
    if prompt.is_own_command and turn.state.is_user(prompt):
        return  # Its expansion is answered next, with no request.
    _release(turn)
    if estimate := gate.on_prompt(turn, prompt):
        _hold(turn, estimate)


def on_tool(turn: Turn, call: ToolCall) -> None:
    tools.on_tool(turn, call)
    if call.spawn and not turn.answer.deny:
        spawns.on_spawn(turn, call.spawn)


def on_tool_results(turn: Turn, results: ToolResults) -> None:
    if not os.path.exists(turn.state.transcript):
        _tell_of_blindness(turn)
    turn.state.tally.expect(turn.agent, results.tokens)
    repeats.check(turn, results)
    _release(turn)
    if estimate := None if turn.answer.refuse else gate.admit(turn):
        _hold(turn, estimate)
        notices.give(turn)
    elif turn.agent:
        if not turn.stop:  # A parent hears only that its subagent returned no output.
            turn.state.talk.keep_for_model(turn.answer.refuse or "")
        turn.state.step.end_agent(turn.agent)


def on_agent_start(turn: Turn, start: AgentStart) -> None:
    spawns.on_start(turn, start)
    if start.of_workflow:  # Its agents are first seen here, too late to refuse just one.
        if not turn.stop and (over := spawns.weigh(turn, Spawn())):
            text = f"Stopped a workflow. {over.text}\nIt resets with your next prompt."
            turn.halt(over._replace(text=text, alone=False))
        turn.state.step.count_spawn(None, turn.now_ms)
    _hold(turn, estimates.next_request(turn, turn.agent))


def on_loop_end(turn: Turn, end: LoopEnd) -> None:
    """Another plugin's Stop hook can send the model back to work, with no event in between."""
    _release(turn)
    turn.state.tally.expect(turn.agent, 0)
    spent = (
        g.used >= g.limit
        for g in gauges.measure(turn)
        if g.limit is not None and g.row.unit != SPAWNS
    )
    if not turn.stop and (end.sent_back or any(spent)):
        gate.admit(turn)
    gate.on_loop_end(turn, end)
    spawns.on_end(turn, end)


def _hold(turn: Turn, estimate: Estimate) -> None:
    metering.hold(turn, f"{turn.state.session}:{turn.agent}", estimate)


def _release(turn: Turn) -> None:
    unsettled = gauges.in_flight(turn)
    for ticket, flight in list(turn.state.tally.flights.items()):
        if flight.agent == turn.agent or ticket not in unsettled:
            metering.release(turn, ticket)


def _tell_of_blindness(turn: Turn) -> None:
    text = (
        "This session writes no transcript and this Claude Code cannot run the relay, "
        "so its spend is not being counted."
    )
    if turn.stance != "off" and turn.first_time("blind"):
        turn.tell_user(text)
        turn.log("error", "blind", text)
    if turn.settings["on_error"] == "block":
        turn.answer.block(turn.event, text)
