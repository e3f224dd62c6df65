"""Where the app cannot gate a request: decide at the last event before one.

Such an app reports no response either, so a loop's hold ends with the loop's next event, or
when the transcript's line is read.
"""

from __future__ import annotations

import os

from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import AgentStart, LoopEnd, Prompt, Spawn, ToolCall, ToolResults
from mcp_cost.core.limits import SPAWNS
from mcp_cost.guard import facts, gate, metering, notices, repeats, spawns, tools
from mcp_cost.guard.check import Check


def on_prompt(check: Check, prompt: Prompt) -> None:
    if prompt.is_own_command and check.state.is_user(prompt):
        return  # Its expansion is answered next, with no request.
    _release(check)
    if estimate := gate.on_prompt(check, prompt):
        _hold(check, estimate)


def on_tool(check: Check, call: ToolCall) -> None:
    tools.on_tool(check, call)
    if call.spawn and not check.answer.deny:
        spawns.on_spawn(check, call.spawn)


def on_tool_results(check: Check, results: ToolResults) -> None:
    if not os.path.exists(check.state.transcript):
        _tell_of_blindness(check)
    check.state.tally.expect(check.agent, results.tokens)
    repeats.watch(check, results)
    _release(check)
    if estimate := None if check.answer.refuse else gate.admit(check):
        _hold(check, estimate)
        notices.give(check)
    elif check.agent:
        if not check.stop:  # A parent hears only that its subagent returned no output.
            check.state.notices.keep_for_model(check.answer.refuse or "")
        check.state.step.end_agent(check.agent)


def on_agent_start(check: Check, start: AgentStart) -> None:
    spawns.on_start(check, start)
    if start.of_workflow:  # Its agents are first seen here, too late to refuse just one.
        if not check.stop and (over := spawns.weigh(check, Spawn())):
            text = f"Stopped a workflow. {over.text}\nIt resets with your next prompt."
            check.halt(over._replace(text=text, alone=False))
        check.state.step.count_spawn(None, check.now_ms)
    _hold(check, facts.next_request(check, check.agent))


def on_loop_end(check: Check, end: LoopEnd) -> None:
    """Another plugin's Stop hook can send the model back to work, with no event in between."""
    _release(check)
    check.state.tally.expect(check.agent, 0)
    spent = (
        g.used >= g.limit
        for g in facts.measure(check)
        if g.limit is not None and g.row.unit != SPAWNS
    )
    if not check.stop and (end.sent_back or any(spent)):
        gate.admit(check)
    gate.on_loop_end(check, end)
    spawns.on_end(check, end)


def _hold(check: Check, estimate: Estimate) -> None:
    metering.hold(check, f"{check.state.session}:{check.agent}", estimate)


def _release(check: Check) -> None:
    unsettled = facts.in_flight(check)
    for ticket, flight in list(check.state.tally.flights.items()):
        if flight.agent == check.agent or ticket not in unsettled:
            metering.release(check, ticket)


def _tell_of_blindness(check: Check) -> None:
    text = (
        "This session writes no transcript and this Claude Code cannot run the relay, "
        "so its spend is not being counted."
    )
    if check.mode != "off" and check.first_time("blind"):
        check.tell_user(text)
        check.log("error", "blind", text)
    if check.settings["on_error"] == "block":
        check.answer.block(check.event, text)
