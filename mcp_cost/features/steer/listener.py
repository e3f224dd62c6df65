"""Take a terminal's orders. The session's memory holds `taken`, the last few that it obeyed."""

from __future__ import annotations

import os
from itertools import takewhile

from mcp_cost import apps, processes
from mcp_cost.controls import orders
from mcp_cost.core import events, wording
from mcp_cost.core.step import Stop
from mcp_cost.errors import UserError
from mcp_cost.guard import asking, facts, listeners
from mcp_cost.guard.check import Check
from mcp_cost.guard.listeners import Listener
from mcp_cost.ledger import guards
from mcp_cost.money import USD

# As `managed`, it holds whatever the mode, and through a pause.
_STOP = Stop(
    (orders.STOP_KEY,),
    "Stopped on an order from a terminal. Finished work is kept, and a new prompt goes on.",
    managed=True,
)
_AT_THE_RESERVE = 5 * USD  # Where no amount is given, and no limit suggests one.
_INTERPRETERS = ("node", "bun")


class Steer(Listener):
    def on_event(self, check: Check) -> None:
        given = orders.pending(check.db, check.state)
        if actor := given.get(orders.STOP):
            orders.put(check.db, check.state, stop=None)
            _stop(check, str(actor))
        if process := given.get(orders.EXTEND):
            try:
                reply = (process, True, _extend(check, str(process)))
            except UserError as error:
                reply = (process, False, str(error))
            orders.put(check.db, check.state, extend=None, reply=reply)


def _stop(check: Check, actor: str) -> None:
    event = check.event
    is_prompt = isinstance(event, events.Prompt) and check.state.is_user(event)
    if is_prompt and event.ticket not in check.state.queue.waiting:
        return  # It was idle, and this prompt is later than the order.
    check.state.step.stop(_STOP)
    check.log("stop", orders.STOP_KEY, _STOP.text, actor)


def _extend(check: Check, process: str) -> str:
    state, taken = check.state, check.memory("steer").get("taken", [])
    is_live = process not in taken and processes.is_running(process)
    typed = orders.amount_ordered(process, state) if is_live else None
    if refusal := "No command gave it." if typed is None else _why_not_a_person(check, process):
        check.log("denial", "extend", f"Refused an order to go on. {refusal}", "model")
        raise UserError(f"Only a person can extend a session, from a terminal. {refusal}")
    check.memory("steer")["taken"] = [*taken[-9:], process]
    if state.nested:
        raise UserError(f"This run is nested in {state.root}, and keeps the limits it began with.")
    if state.queue.question:
        lines = _answer(check, typed or "")
    elif state.queue.waiting and state.queue.wait:
        lines = _end_the_wait(check, typed or "")
    else:
        raise UserError("This session is no longer asking or waiting.")
    check.tell_user(" ".join(["Going on, as you said from a terminal.", *lines]))
    return " ".join(["It goes on.", *lines])


def _answer(check: Check, typed: str) -> list[str]:
    queue, amount = check.state.queue, None
    assert queue.question
    keys = list(queue.question.keys)
    if typed and keys:
        keys, amount = asking.read_amount(typed, keys)
        queue.ask(queue.question._replace(keys=tuple(keys)))
    asking.answer_from_outside(check, amount)
    raised = [g for g in facts.measure(check) if g.key in keys and g.limit is not None]
    lines = [f"The {g.row.title} limit is now {g.row.show(g.limit or 0)} for it." for g in raised]
    return lines or ["No limit was in the way, so none was raised."] * bool(typed)


def _end_the_wait(check: Check, typed: str) -> list[str]:
    wait, found = check.state.queue.wait, facts.standing_of(check)
    assert wait
    gauges = [g for g in found.gauges if g.key in wait.keys and not g.managed]
    keys = [gauge.key for gauge in gauges]
    amount = USD * wording.sensible_usd(gauges, found.estimate) if gauges else _AT_THE_RESERVE
    if typed:
        keys, amount = asking.read_amount(typed, keys or ["session_usd"])
    lines = asking.extend(check, keys, amount) if gauges else []
    if not (lines := lines + listeners.gather("extend", check, wait, amount)):
        raise UserError(f"More dollars would not end its wait. {wait.text}.")
    return lines


def _why_not_a_person(check: Check, process: str) -> str:
    """Go by the kernel's word on where the process came from. docs/security.md has the limits."""
    state, pid = check.state, int(process.partition(":")[0])
    line = processes.lineage(pid)
    if line[:1] != [process] or not state.process:
        return "Its command has ended."
    # Whatever is older than the session was not started by its model.
    newer = list(takewhile(lambda name: not processes.is_older(name, state.process), line))
    if (
        state.process in line
        or any(guards.state_in_process(check.db, name) for name in line)
        or any(map(_is_of_an_app, line[: len(newer) + 1]))
    ):
        return "It came from inside a coding agent."
    # A process that has left its parent has left no trace of who started it.
    leader = processes.leader(process)
    in_a_terminal = any(name.startswith(f"{leader}:") for name in line)
    in_a_terminal = in_a_terminal and processes.has_terminal(process)
    if in_a_terminal or any(processes.leader(name) == leader for name in line[len(newer) :]):
        return ""
    return "It came from a process with no terminal; over SSH, use `ssh -t`."


def _is_of_an_app(process: str) -> bool:
    """Also one that we are not installed in."""
    words = [os.path.basename(w) for w in processes.arguments(process) if not w.startswith("-")]
    program = next((word for word in words[:2] if word not in _INTERPRETERS), "")
    is_app = any(program.removesuffix(".js") == app.program for app in apps.every())
    return is_app or bool(apps.calling(processes.environment(process)))


LISTENER = Steer()
