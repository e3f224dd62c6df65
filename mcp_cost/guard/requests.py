"""Admit or refuse prompts, model requests and compactions."""

from __future__ import annotations

from mcp_cost.core import decide, loops
from mcp_cost.core.decide import Estimate, Stop
from mcp_cost.core.limits import show_units
from mcp_cost.core.session import HOOKS, RELAY
from mcp_cost.guard import grants, metering, notices, parts
from mcp_cost.guard.turn import OWN_COMMAND_PREFIX, Turn
from mcp_cost.ledger import gauges

# The origins that are a person at work, or the program that a person ran.
HUMAN_ORIGINS = ("composer", "bridge", "sdk", "slack-ping")


def admit(turn: Turn, model: str = "") -> Estimate | None:
    """The estimate for this loop's next request, or None if it was refused."""
    state = turn.state
    if (stop := state.stop) and (turn.stance == "enforce" or stop.managed):
        turn.answer.refuse = stop.text
        return None
    state.stopped = None
    take_up_grants(turn)
    if state.way == RELAY:
        metering.pin_totals(turn)
    estimate = gauges.next_request(turn, turn.agent, model)
    measured = gauges.measure(turn, turn.agent)
    breached = decide.breaches(measured, estimate)
    if turn.stance == "enforce":
        turn.answer.headroom = decide.headroom(measured, estimate)
    else:
        # A pause lifts the user's limits but not the administrator's, which may lie above them.
        bounds = [
            g._replace(limit=gauges.managed_bound(state, g.key), managed=True) for g in measured
        ]
        breached = decide.breaches(bounds, estimate) or breached
    if breached:
        from mcp_cost.core.wording import stop_for

        if turn.stop(stop_for(breached, estimate, turn.now_ms, turn.settings.zone)):
            return None
    stops = parts.ask(turn, lambda part: part.on_request(turn, estimate))
    return None if any(turn.stop(stop) for stop in stops) or turn.answer.refuse else estimate


def take_up_grants(turn: Turn) -> None:
    for key in grants.take_up(turn):
        limit = gauges.limit_of(turn.state, key, turn.now_ms)[0] or 0
        turn.tell_user(f"At Claude's request, {key} is {show_units(key, limit)} for this session.")


def on_request(turn: Turn) -> None:
    model = turn.text("model")
    if not turn.agent:
        turn.state.model = model
    estimate = admit(turn, model)
    if estimate is not None:
        metering.hold(turn, turn.text("ticket"), turn.agent, estimate, model)
    elif turn.agent and not turn.state.stop:
        turn.tell_user(turn.answer.refuse or "")


def on_prompt(turn: Turn) -> None:
    state, prompt = turn.state, turn.text("prompt")
    human = _is_human(turn, prompt)
    if human and prompt.startswith(OWN_COMMAND_PREFIX) and state.way == HOOKS:
        return  # Its expansion is answered next, with no request.
    stop = state.stop
    if human:
        state.step_ms, state.spawns, state.repeats, state.stopped = turn.now_ms, 0, {}, None
    elif stop and stop.resets_ms and turn.now_ms >= stop.resets_ms:
        state.stopped = None
    _release_loop(turn)
    estimate = admit(turn, turn.text("model"))
    if estimate is None:
        return
    if any(turn.stop(stop) for stop in parts.ask(turn, lambda part: part.on_prompt(turn, human))):
        return
    notices.cold_cache(turn, estimate)
    notices.give(turn)
    _hold_loop(turn, estimate)


def on_tool_results(turn: Turn) -> None:
    """Without the relay, this is the last moment before the loop's next request."""
    _check_repeats(turn)
    if turn.state.way == HOOKS:
        _release_loop(turn)
        estimate = None if turn.answer.refuse else admit(turn, turn.text("model"))
        if estimate is None:
            if turn.agent and not turn.state.stop:
                # A parent hears only that its subagent returned no output.
                turn.state.for_model.append(turn.answer.refuse or "")
            turn.state.running.pop(turn.agent, None)
            return
        _hold_loop(turn, estimate)
    else:
        take_up_grants(turn)
        turn.answer.refuse = None  # The relay refuses the request itself, which shows the reason.
    if not turn.state.stop:
        notices.give(turn)


def on_loop_end(turn: Turn) -> None:
    """Another plugin's Stop hook can send the model back to work, with no event in between."""
    state = turn.state
    _release_loop(turn)
    if state.way == HOOKS and not state.stop:
        spent = any(
            g.limit is not None and g.used >= g.limit
            for g in gauges.measure(turn)
            if g.key != "subagents_per_step"
        )
        if turn.event.get("stop_hook_active") or spent:
            admit(turn)
    if stop := state.stop:
        turn.answer.refuse = stop.text


def on_side_call(turn: Turn) -> None:
    """Compaction and `/btw` call the model outside any loop."""
    if turn.event.get("trigger") != "auto" and (stop := turn.state.stop) and "loop" in stop.keys:
        turn.state.stopped = None
    admit(turn)


def _is_human(turn: Turn, prompt: str) -> bool:
    if turn.state.nested or turn.agent:
        return False
    if origin := turn.text("origin"):
        return origin in HUMAN_ORIGINS
    # A command hook is not told where a prompt came from.
    machine_made = prompt.startswith(("<task-notification", "<teammate-message", "<<autonomous"))
    return not machine_made and schedule_fingerprint(prompt) not in turn.state.scheduled


def schedule_fingerprint(prompt: str) -> str:
    return loops.fingerprint(prompt.strip()[:500])


def _hold_loop(turn: Turn, estimate: Estimate) -> None:
    if turn.state.way == HOOKS:
        metering.hold(turn, f"{turn.state.session}:{turn.agent}", turn.agent, estimate, "")


def _release_loop(turn: Turn) -> None:
    """Without the relay, a hold ends with its loop's next event, or when its line is read."""
    if turn.state.way == HOOKS:
        unsettled = gauges.in_flight(turn)
        for ticket, flight in list(turn.state.flights.items()):
            if flight["agent"] == turn.agent or ticket not in unsettled:
                metering.release(turn, ticket)


def _check_repeats(turn: Turn) -> None:
    listed = turn.event.get("tool_calls")
    calls = [call for call in listed if isinstance(call, dict)] if isinstance(listed, list) else []
    seen = turn.state.repeats.setdefault(turn.agent, {})
    times = loops.repeats(seen, map(loops.call_fingerprint, calls))
    warn_after, stop_after = turn.settings["loops.warn_after"], turn.settings["loops.stop_after"]
    what = f"the same tool call gave the same result {times} times, with nothing changed between"
    if stop_after and times >= stop_after and not turn.state.stop:
        text = f"Stopped a loop: {what}.\nIt resets with your next prompt; say what to try instead."
        turn.stop(Stop(("loop",), text))
    elif times == warn_after and turn.stance == "enforce":
        text = f"This looks like a loop: {what}."
        advice = "Change your approach, or stop and tell the user."
        advice += f" The step will be stopped at {stop_after}." if stop_after else ""
        turn.tell_user(text)
        turn.answer.for_model.append(f"{text} {advice}")
        turn.log("notice", "loop", text)
