"""Stop a loop that gets nowhere. Waiting for something slow may go on, up to a cost."""

from __future__ import annotations

from mcp_cost.core.events import ToolResults
from mcp_cost.core.step import Stop
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check
from mcp_cost.money import microcents, show_usd

_GO_ON = "It resets with your next prompt; say what to try instead."


def watch(check: Check, results: ToolResults) -> None:
    step, settings = check.state.step, check.settings
    times = step.count_round(check.agent, results.calls)
    waits = any(call.waits for call in results.calls)
    cost = _last_cost(check) if waits or check.agent in step.polled else 0
    polled = step.count_polling(check.agent, times, waits, cost)
    if check.stop:
        return
    warn_after, stop_after = settings["loops.warn_after"], settings["loops.stop_after"]
    what = f"the same tool call gave the same result {times} times, with nothing changed between"
    if polled is not None:
        most = settings["loops.stop_usd"]
        if stop_after and most is not None and times > 1 and polled >= microcents(most):
            text = f"Stopped a loop: waiting on an unchanged result has cost {show_usd(polled)}."
            check.halt(Stop(("loop",), f"{text}\n{_GO_ON}"))
    elif stop_after and times >= stop_after:
        check.halt(Stop(("loop",), f"Stopped a loop: {what}.\n{_GO_ON}"))
    elif times == warn_after and check.binds():
        text = f"This looks like a loop: {what}."
        advice = "Change your approach, or stop and tell the user."
        advice += f" The step will be stopped at {stop_after}." if stop_after else ""
        check.tell_user(text)
        check.answer.for_model.append(f"{text} {advice}")
        check.log("notice", "loop", text)


def _last_cost(check: Check) -> int:
    last = facts.samples(check, check.agent)[-1:]
    return sum(check.prices.price(one.model, one.usage, one.at_ms).cost for one in last)
