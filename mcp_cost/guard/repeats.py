"""Stop a loop that gets nowhere. Waiting for something slow may go on, up to a cost."""

from __future__ import annotations

from mcp_cost.core.events import ToolResults
from mcp_cost.core.step import Stop
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import estimates
from mcp_cost.money import microcents, show_usd

_GO_ON = "It resets with your next prompt; say what to try instead."


def check(turn: Turn, results: ToolResults) -> None:
    step, settings = turn.state.step, turn.settings
    times = step.count_round(turn.agent, results.calls)
    waits = any(call.waits for call in results.calls)
    cost = _last_cost(turn) if waits or turn.agent in step.polled else 0
    polled = step.count_polling(turn.agent, times, waits, cost)
    if turn.stop:
        return
    warn_after, stop_after = settings["loops.warn_after"], settings["loops.stop_after"]
    what = f"the same tool call gave the same result {times} times, with nothing changed between"
    if polled is not None:
        most = settings["loops.stop_usd"]
        if stop_after and most is not None and times > 1 and polled >= microcents(most):
            text = f"Stopped a loop: waiting on an unchanged result has cost {show_usd(polled)}."
            turn.halt(Stop(("loop",), f"{text}\n{_GO_ON}"))
    elif stop_after and times >= stop_after:
        turn.halt(Stop(("loop",), f"Stopped a loop: {what}.\n{_GO_ON}"))
    elif times == warn_after and turn.binds():
        text = f"This looks like a loop: {what}."
        advice = "Change your approach, or stop and tell the user."
        advice += f" The step will be stopped at {stop_after}." if stop_after else ""
        turn.tell_user(text)
        turn.answer.for_model.append(f"{text} {advice}")
        turn.log("notice", "loop", text)


def _last_cost(turn: Turn) -> int:
    last = estimates.samples(turn, turn.agent)[-1:]
    return sum(turn.prices.price(one.model, one.usage, one.at_ms).cost for one in last)
