"""Put prompts, requests and compactions to the core, and act on its decision."""

from __future__ import annotations

from functools import partial

from mcp_cost.core import standing
from mcp_cost.core.decide import decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import LoopEnd, Prompt, Request, SideCall, ToolResults
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.step import Stop
from mcp_cost.guard import grants, metering, notices, parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges


def admit(turn: Turn, model: str = "") -> Estimate | None:
    """The estimate for this loop's next request, or None if it was refused."""
    state = turn.state
    if not turn.stop:
        state.step.go_on()
        take_up_grants(turn)
        if state.can.remembers:
            standing.keep_totals(state, turn.now_ms, partial(gauges.recorded, turn, ""))
    found = gauges.standing_of(turn, turn.agent, model)
    decision = decide(turn.event, state, found)
    turn.answer.headroom = decision.headroom
    if decision.stop and turn.halt(parts.explained(turn, decision.stop)):
        return None
    stops = parts.ask(turn, lambda part: part.on_request(turn, found.estimate))
    return None if any(map(turn.halt, stops)) or turn.answer.refuse else found.estimate


def take_up_grants(turn: Turn) -> None:
    for key in grants.take_up(turn):
        limit = LIMITS[key].show(turn.limit(key) or 0)
        turn.tell_user(f"At Claude's request, {key} is {limit} for this session.")


def on_request(turn: Turn, request: Request) -> None:
    if not turn.agent:
        turn.state.conversation.note(request.model)
    estimate = admit(turn, request.model)
    if estimate is not None:
        metering.hold(turn, request.ticket, estimate, request.model)
    elif turn.agent and not turn.stop:
        turn.tell_user(turn.answer.refuse or "")


def on_prompt(turn: Turn, prompt: Prompt) -> Estimate | None:
    step, by_user = turn.state.step, turn.state.is_user(prompt)
    if by_user:
        step.begin(turn.now_ms)
    elif step.stopped and turn.now_ms >= (step.stopped.resets_ms or turn.now_ms + 1):
        step.go_on()
    estimate = admit(turn, prompt.model)
    if estimate is None:
        return None
    if any(map(turn.halt, parts.ask(turn, lambda part: part.on_prompt(turn, prompt, by_user)))):
        return None
    notices.cold_cache(turn, estimate)
    notices.give(turn)
    return estimate


def on_tool_results(turn: Turn, results: ToolResults) -> None:
    check_repeats(turn, results)
    take_up_grants(turn)
    turn.answer.refuse = None  # The request itself is refused, which shows the reason.
    notices.give(turn)


def on_loop_end(turn: Turn, _: LoopEnd) -> None:
    if turn.stop:  # Or another plugin could send the model back to work.
        turn.answer.refuse = turn.stop.text


def on_side_call(turn: Turn, call: SideCall) -> None:
    if call.asked_for and turn.stop and "loop" in turn.stop.keys:
        turn.state.step.go_on()
    admit(turn)


def check_repeats(turn: Turn, results: ToolResults) -> None:
    times = turn.state.step.count_round(turn.agent, results.calls)
    warn_after, stop_after = turn.settings["loops.warn_after"], turn.settings["loops.stop_after"]
    what = f"the same tool call gave the same result {times} times, with nothing changed between"
    if stop_after and times >= stop_after and not turn.stop:
        text = f"Stopped a loop: {what}.\nIt resets with your next prompt; say what to try instead."
        turn.halt(Stop(("loop",), text))
    elif times == warn_after and turn.binds():
        text = f"This looks like a loop: {what}."
        advice = "Change your approach, or stop and tell the user."
        advice += f" The step will be stopped at {stop_after}." if stop_after else ""
        turn.tell_user(text)
        turn.answer.for_model.append(f"{text} {advice}")
        turn.log("notice", "loop", text)
