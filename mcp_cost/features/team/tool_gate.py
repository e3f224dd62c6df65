"""Under Cycles, reserve before each tool call, and commit or release after it."""

from __future__ import annotations

import re
import time

from mcp_cost.apps.claude_code.payloads import OWN_TOOL_PREFIX
from mcp_cost.core import events
from mcp_cost.core.step import Stop
from mcp_cost.features.team import calls, link, outbox, routes
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import GRANTED
from mcp_cost.features.team.queries import Job
from mcp_cost.features.team.routes import Route
from mcp_cost.features.team.spend_gate import tell_of_outage
from mcp_cost.guard.check import Check
from mcp_cost.ledger.db import Transaction, is_on_disk
from mcp_cost.text import printable

OWN_TOOLS = frozenset(
    OWN_TOOL_PREFIX + name
    for name in (
        *("balance", "request_budget", "reserve", "settle", "pace", "calibrate", "checkpoint"),
        *("route", "audit_plugins", "find_plugins", "report", "read_diff"),
    )
)
# Cycles' MCP server, added under its usual name or by its plugin. A tool's name has no `__`, so a
# server called `cycles__x` does not pass for it.
_CYCLES_TOOL = r"mcp__(plugin_cycles-budget-guard_)?cycles__[a-z]+(_[a-z]+)*"
MOST_REFUSED_ROUNDS = 3
# A request may take 4 seconds, and the relay allows an event 6. The courier sends the rest.
_START_SENDING_WITHIN_S = 1.0
_SETTLED_AT_ONCE = (events.ToolCall, events.ToolFailure, events.ToolResults)


def reserve(check: Check, call: events.ToolCall) -> None:
    """With no lock held. The answer reaches `judge` in the call's row."""
    route, tool, call_id = _route(check), call.tool, call.id
    if not (route.cycles and tool and call_id and is_on_disk(check.db)) or _exempt(route, tool):
        return
    state, cost = check.state, route.cycles.cost
    body = {"tool": tool, "cost": cost, "ttl_ms": route.cycles.ttl_ms, "call_id": call_id}
    body.update(process=state.process, transcript=state.transcript, at_ms=check.now_ms)
    asking = not link.load(check.db, route.id).backing_off(check.now_ms)
    if asking:
        body["amount"] = cost
    key = calls.key_of(state.session, call_id)
    with Transaction(check.db):
        rows.add(check.db, Job(route.id, key, state.session, outbox.CALL, body, due_ms=None))
    job = _open_call(check, route, call_id)
    if asking and job and not job.answer and "amount" in job.body:
        _sender(check, route).send(job)


def judge(check: Check, call: events.ToolCall) -> None:
    route, tool = _route(check), call.tool
    if _exempt(route, tool):
        return
    memory = check.memory("team")
    if why := _objection(check, route, call):
        memory["refused"] = why
        advice = "Do not retry it; tell the user."
        check.deny(
            "cycles", f"Denied {printable(tool, 80) or 'a call'}: {why}. {advice}", managed=True
        )
    else:
        memory.pop("refused_rounds", None)


def on_event(check: Check) -> None:
    route = _route(check)
    if isinstance(check.event, events.ToolFailure):
        if job := _open_call(check, route, check.event.id):
            outbox.abandon(check.db, job)
    elif isinstance(check.event, events.ToolResults):
        _settle_round(check, route, check.event)
        _count_refusals(check)
    elif check.at(events.SessionStart) and route.problem:
        check.tell_user(f"{route.problem} Until that is mended, every tool call is denied.")


def on_human_prompt(check: Check) -> None:
    check.memory("team").pop("refused_rounds", None)
    if (route := _route(check)).fails_closed(check.settings):
        link.stop_backing_off(check.db, route.id)  # A wait is better than a certain denial.


def finish(check: Check, began_s: float) -> None:
    route, db = _route(check), check.db
    if (
        isinstance(check.event, events.ToolCall) and check.answer.deny
    ):  # By Cycles, or by any other rule.
        with Transaction(db):
            if job := _open_call(check, route, check.event.id):
                outbox.abandon(db, job)
    elif check.at(events.Prompt, events.SessionEnd):
        _settle_leftovers(check, route)
    # At once, so that the next call finds a released hold free.
    waiting = check.at(*_SETTLED_AT_ONCE) and rows.next_to_send(db, route.id, check.state.session)
    if waiting and route.cycles and not link.load(db, route.id).outage:
        _sender(check, route).drain(
            check.state.session, lambda: time.monotonic() - began_s < _START_SENDING_WITHIN_S
        )


def _objection(check: Check, route: Route, call: events.ToolCall) -> str | None:
    if route.problem:
        return route.problem.rstrip(".")
    if not (call.tool and call.id):
        return "the hook's input names no tool or call, so Cycles cannot be asked"
    job = _open_call(check, route, call.id)
    if job is None:
        return "its Cycles charge could not be saved. `mcp-cost doctor` says more"
    answer = outbox.answer_of(job)
    if answer is None:
        known = link.load(check.db, route.id)
        if not known.outage:
            return "Cycles could not be asked"
        if route.fails_closed(check.settings):
            return f"Cycles cannot be reached ({known.outage}), and it is set to fail closed"
        tell_of_outage(check, route, known.outage, known.outage_ms)
        return None
    return calls.forbidden(call.tool, answer.caps or {}) if answer.status == GRANTED else answer.why


def _settle_round(check: Check, route: Route, results: events.ToolResults) -> None:
    caps: dict[str, object] = {}
    for call in results.calls:
        if job := _open_call(check, route, call.id):
            caps.update((job.answer or {}).get("caps") or {})
            # The relay knows. A command hook has only the words to go by.
            failed = calls.never_ran(call.result) if call.failed is None else call.failed
            (outbox.abandon if failed else calls.charge)(check.db, job)
    advice = ", ".join(f"{name} {cap}" for name, cap in caps.items() if isinstance(cap, int))
    memory = check.memory("team")
    if advice and advice != memory.get("caps"):
        memory["caps"] = advice
        check.tell_model(f"Cycles asks you to keep within these caps: {advice}.")


def _count_refusals(check: Check) -> None:
    """A denied model asks again, and each time costs a request."""
    memory = check.memory("team")
    if why := memory.pop("refused", None):
        memory["refused_rounds"] = rounds = memory.get("refused_rounds", 0) + 1
        if rounds >= MOST_REFUSED_ROUNDS and not check.stop:
            text = f"Stopped after {rounds} rounds of denied tool calls: {why}."
            check.halt(Stop(("cycles",), f"{text}\nYour next prompt tries again.", managed=True))


def _settle_leftovers(check: Check, route: Route) -> None:
    """An interrupted round sends no PostToolBatch, though some of its calls may have run."""
    for job in rows.of_kind(check.db, route.id, outbox.CALL):
        if job.session == check.state.session:
            ran = calls.succeeded(check.state.transcript, job.body["call_id"])
            if ran is not None or check.at(events.SessionEnd):
                with Transaction(check.db):
                    if rows.job(check.db, route.id, job.key) == job:
                        (calls.charge if ran else outbox.abandon)(check.db, job)


def _exempt(route: Route, tool: str) -> bool:
    skipped = tool and route.cycles and re.search(route.cycles.skip_tools, tool)
    return tool in OWN_TOOLS or bool(skipped or re.fullmatch(_CYCLES_TOOL, tool))


def _open_call(check: Check, route: Route, call_id: str) -> Job | None:
    job = rows.job(check.db, route.id, calls.key_of(check.state.session, call_id))
    return job if job and job.kind == outbox.CALL else None


def _route(check: Check) -> Route:
    route = routes.to_cycles(check.env)
    assert route
    return route


def _sender(check: Check, route: Route) -> outbox.Sender:
    from mcp_cost.features.team.cycles import (
        Cycles,  # Its imports are slow, and most events need none.
    )

    assert route.cycles
    return outbox.Sender(check.db, route.id, Cycles(route.cycles, route.unit), lambda: check.now_ms)
