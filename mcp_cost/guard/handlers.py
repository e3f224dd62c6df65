"""What the guard does for each kind of event, under the ledger's write lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcp_cost import manifest
from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core import events, notices, wording
from mcp_cost.core.decide import ASK, STOP, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.standing import Standing
from mcp_cost.core.step import Stop
from mcp_cost.guard import asking, facts, gate, listeners, metering
from mcp_cost.guard.check import Check
from mcp_cost.ledger import guards, sessions, sums
from mcp_cost.money import microcents, show_usd

Handlers = dict[type[events.Event], Callable[[Check, Any], object]]
_STILL_STOPPED = "Still stopped. Finished work is kept for when you go on."
_SAY_WHAT_ELSE = "It resets with your next prompt; say what to try instead."


def on_session_start(check: Check, start: events.SessionStart) -> None:
    if start.source == "fork":
        sessions.note_birth(check.db, check.state.session, check.now_ms)
    elif start.source == "compact" and not check.agent:
        sessions.note_compaction(check.db, check.state.session, check.now_ms)
        check.state.conversation.compact(check.now_ms)


def on_prompt(check: Check, prompt: events.Prompt) -> bool:
    """Returns whether it goes on."""
    state, step = check.state, check.state.step
    if state.is_user(prompt) and not (prompt.answered or prompt.repeated):
        # Where nothing can wait for an answer, a stop at a fault said that this would be a yes.
        why = step.stopped.keys if step.stopped else ("",)
        if why[0] == wording.ON_ERROR and state.can.attended and not state.can.holds:
            state.queue.agree(why[1])
        step.begin(check.now_ms)
        state.tally.new_step()
    elif step.stopped and check.now_ms >= (step.stopped.resets_ms or check.now_ms + 1):
        step.go_on()
    # A result that is refused is lost. It costs nothing until a request carries it.
    is_kept = prompt.is_result and state.can.gates
    estimate = Estimate() if is_kept or state.can.mute else gate.admit(check)
    if estimate is None:
        return False
    stops = listeners.ask(check, lambda listener: listener.judge(check, prompt))
    if not is_kept and any(map(check.halt, stops)):
        return False
    _tell_of_cold_cache(check, prompt, estimate)
    waiting = state.tally.pending.get("", 0) if state.can.gates else 0
    state.tally.expect("", waiting + prompt.tokens)
    gate.foretell(check)
    give_notices(check)
    return True


def on_request(check: Check, request: events.Request) -> None:
    state, answer = check.state, check.answer
    if request.replaces and not request.repeated:
        for ticket in state.tally.tickets_of(check.agent):
            metering.release(check, ticket)
    if not check.agent:
        state.conversation.note(request.model)
        if not request.payer:
            state.conversation.ask_for(extra=facts.costs_extra(check, request))
    if request.tokens:
        state.tally.expect(check.agent, request.tokens)
    restate_stop(check)
    gate.admit(check)
    if not answer.refuse:
        return
    if not check.agent:
        if check.stop and state.can.attended and state.can.asks and not state.step.show_stop():
            answer.refuse = _STILL_STOPPED
    elif check.stop:
        answer.refuse = wording.for_parent(check.stop, check.agent, state.can)
    elif not state.can.mute:
        check.tell_user(answer.refuse)
    elif check.first_time(f"held:{check.agent}"):  # Its parent would wait for it for ever.
        state.notices.keep_for_model(f"{answer.refuse} It will not finish: do not wait for it.")


def restate_stop(check: Check, _: object = None) -> None:
    if stop := check.stop:
        state = check.state
        state.step.stop(wording.restated(stop, facts.measure(check), state, check.now_ms))


def on_side_call(check: Check, call: events.SideCall) -> None:
    if call.asked_for and check.stop and "loop" in check.stop.keys:
        check.state.step.go_on()
    gate.admit(check)


def on_tool(check: Check, call: events.ToolCall) -> None:
    if call.is_own:
        guards.note_call(check.db, call.id, check.state.session, check.agent, check.now_ms)
    if call.schedules is not None:
        check.state.step.schedule(call.schedules)
    if call.searches and check.stop:
        check.answer.deny = check.stop.text
    listeners.ask(check, lambda one: None if check.answer.deny else one.judge(check, call))


def on_tool_results(check: Check, results: events.ToolResults) -> None:
    count_round(check, results)
    gate.take_up_grants(check)
    check.answer.refuse = None  # The request itself is refused, which shows the reason.
    gate.foretell(check)
    give_notices(check)


def on_loop_end(check: Check, _: events.LoopEnd) -> None:
    if check.stop:  # Or another plugin could send the model back to work.
        check.answer.refuse = check.stop.text
    elif not check.agent and "" in check.state.tally.cuts:  # Some apps take it for a whole one.
        check.tell_user("The last answer was cut short, to keep within a limit.")


# Subagents


def on_spawn(check: Check, spawn: events.Spawn) -> None:
    """The check and the count share one lock, so a burst cannot slip between them."""
    state, stop = check.state, weigh_spawn(check, spawn)
    if stop and not stop.alone:
        check.answer.deny = stop.text
    elif spawn.resumes:
        return
    elif stop and check.deny(stop.keys[0], stop.text, managed=stop.managed):
        if check.first_time(f"spawns:{state.step.step_ms}"):
            command = wording.limit_command(state.can, stop.keys[0])
            check.tell_user(f"{stop.text} {command} changes the limit.")
    else:
        listeners.ask(check, lambda listener: listener.judge(check, spawn))
        if not check.answer.deny:
            state.step.count_spawn(spawn.id, check.now_ms, check.agent)
            state.tally.brief(spawn.tokens)


def weigh_spawn(check: Check, spawn: events.Spawn) -> Stop | None:
    return decide(spawn, check.state, Standing(check.now_ms, facts.measure(check), Estimate())).stop


def on_agent_start(check: Check, start: events.AgentStart) -> None:
    check.state.step.start_agent(check.agent, check.now_ms)
    if start.is_fork and not facts.samples(check, check.agent):
        check.state.tally.fork(check.agent, facts.samples(check, ""))
    sessions.note_agent(check.db, check.state.session, check.agent, start.agent_type)


def on_agent_end(check: Check, event: events.Event) -> None:
    """Forget the agent, so that the state stays small through hundreds of them."""
    state, agents = check.state, {check.agent}
    if isinstance(event, events.AgentEnd) and not check.agent:
        flying = {ticket: one.agent for ticket, one in state.tally.flights.items() if one.agent}
        agents = {*state.step.running, *flying.values()}
        for ticket in flying:
            metering.release(check, ticket)
    for agent in agents - {""}:
        state.step.end_agent(agent)
        state.tally.end_agent(agent)


# Our MCP server's dialog


def on_dialog(check: Check, dialog: events.Dialog) -> None:
    if not check.state.nested and (asked := asking.read_question(dialog.message)):
        check.state.overrides.open_dialog(*asked)


def on_dialog_answer(check: Check, answer: events.DialogAnswer) -> None:
    """Only the app can say that the user accepted; a row in the ledger could be forged."""
    if key := check.state.overrides.close_dialog(answer.accepted):
        check.log("grant", key, f"Agreed to raise {key} past its ceiling.", "user")


# Loops and notices


def count_round(check: Check, results: events.ToolResults) -> None:
    """Stop a loop that gets nowhere. Waiting for something slow may go on, up to a cost."""
    step, settings = check.state.step, check.settings
    check.state.tally.expect(check.agent, results.tokens)
    times = step.count_round(check.agent, results.calls)
    waits = any(call.waits for call in results.calls)
    last = facts.samples(check, check.agent)[-1:] if waits or check.agent in step.polled else []
    cost = sum(check.prices.price(one.model, one.usage, one.at_ms).cost for one in last)
    polled = step.count_polling(check.agent, times, waits, cost)
    if check.stop:
        return
    warn_after, stop_after = settings["loops.warn_after"], settings["loops.stop_after"]
    what = f"the same tool call gave the same result {times} times, with nothing changed between"
    if polled is not None:
        most = settings["loops.stop_usd"]
        if stop_after and most is not None and times > 1 and polled >= microcents(most):
            text = f"Stopped a loop: waiting on an unchanged result has cost {show_usd(polled)}."
            check.halt(Stop(("loop",), f"{text}\n{_SAY_WHAT_ELSE}"))
    elif stop_after and times >= stop_after:
        check.halt(Stop(("loop",), f"Stopped a loop: {what}.\n{_SAY_WHAT_ELSE}"))
    elif times == warn_after and check.binds():
        text = f"This looks like a loop: {what}."
        advice = "Change your approach, or stop and tell the user."
        advice += f" The step will be stopped at {stop_after}." if stop_after else ""
        check.tell_user(text)
        check.answer.for_model.append(f"{text} {advice}")
        check.log("notice", "loop", text)


def give_notices(check: Check) -> None:
    if check.is_quiet:
        return
    found = facts.standing_of(check, check.agent)
    if decide(events.Event(agent=check.agent), check.state, found).verdict in (ASK, STOP):
        return  # The stop that comes next says it all.
    since_ms = check.now_ms - round(check.settings["notices.burn_minutes"] * MINUTE_MS)
    output = sums.family_since(check.db, check.state.root, since_ms, check.now_ms + HOUR_MS)[1]
    for notice in notices.due(check.state, found.gauges, output, check.now_ms):
        # A month that is on budget passes 60% and 90% as a matter of course.
        if not any(one.key == notice.key and one.lasts for one in listeners.windows(check)):
            check.notify(*notice)
    listeners.ask(check, lambda listener: listener.on_notices(check))


def _tell_of_cold_cache(check: Check, prompt: events.Prompt, estimate: Estimate) -> None:
    """Where nobody was asked about it."""
    if check.is_quiet or prompt.answered or not notices.is_dear_rewrite(check.state, estimate):
        return
    if check.first_time(f"cold:{facts.samples(check, '')[-1].at_ms}"):
        text = f"{wording.cold_cache(estimate)} After a break, /clear is cheaper for a new task."
        check.notify(wording.COLD_CACHE, text)


HANDLERS: Handlers = {
    events.SessionStart: on_session_start,
    events.Prompt: on_prompt,
    # Loaded when used, so that the hooks for each tool call do not pay for it.
    events.Command: lambda *given: manifest.load("controls.slash:on_command")(*given),
    events.Request: on_request,
    events.Response: restate_stop,
    events.SideCall: on_side_call,
    events.ToolCall: on_tool,
    events.ToolResults: on_tool_results,
    events.Spawn: on_spawn,
    events.AgentStart: on_agent_start,
    events.AgentEnd: on_agent_end,
    events.LoopEnd: on_loop_end,
    events.TurnEnd: on_loop_end,
    events.Dialog: on_dialog,
    events.DialogAnswer: on_dialog_answer,
}
