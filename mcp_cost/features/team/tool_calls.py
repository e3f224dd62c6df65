"""Under Cycles, reserve before each tool call, and commit or release after it."""

from __future__ import annotations

import json
import mmap
import re
import time
from collections.abc import Mapping
from typing import Any

from mcp_cost.apps.claude_code import APP
from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.apps.claude_code.payloads import OWN_TOOL_PREFIX
from mcp_cost.core import binding, events
from mcp_cost.core.step import Stop
from mcp_cost.features.team import budgets, known, outage, outbox
from mcp_cost.features.team.backend import GRANTED, Expense
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.features.team.cycles_settings import opted_in
from mcp_cost.features.team.outbox import OutboxJob
from mcp_cost.guard.check import Check
from mcp_cost.ledger.db import Db, Transaction, is_on_disk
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
# A request may take 4 seconds, and the relay allows an event 6. The background sends the rest.
_START_SENDING_WITHIN_S = 1.0
_SETTLED_AT_ONCE = (events.ToolCall, events.ToolFailure, events.ToolResults)
# A command hook sees no flag on a call that never ran, only what the model is told of it.
_NEVER_RAN = (
    r"<tool_use_error>|PreToolUse:\S+ hook |Claude requested permissions? to "
    r"|Permission to use .{0,4000} denied|Permission for this (action|command|tool use) "
    r"|The user doesn't want to "
    r"|\[Request interrupted by user"
)


def are_charged(check: Check) -> bool:
    """The variables are those of Cycles' plugin for one app, whose calls can be followed."""
    return check.state.app == APP.name and opted_in(check.env)


def reserve(check: Check, call: events.ToolCall) -> None:
    """With no lock held. The answer reaches `judge` in the call's row."""
    budget, tool, call_id = _budget(check), call.tool, call.id
    if not (budget.cycles and tool and call_id and is_on_disk(check.db)) or _exempt(budget, tool):
        return
    state, cost = check.state, budget.cycles.cost
    body = {"tool": tool, "cost": cost, "ttl_ms": budget.cycles.ttl_ms, "call_id": call_id}
    body.update(process=state.process, transcript=state.transcript, at_ms=check.now_ms)
    asking = not known.load(check.db, budget.id).backing_off(check.now_ms)
    if asking:
        body["amount"] = cost
    key = _key_of(state.session, call_id)
    with Transaction(check.db):
        outbox.add(
            check.db, OutboxJob(budget.id, key, state.session, outbox.CALL, body, due_ms=None)
        )
    job = _open_call(check, budget, call_id)
    if asking and job and not job.answer and "amount" in job.body:
        _sender(check, budget).send(job)


def judge(check: Check, call: events.ToolCall) -> None:
    budget, tool = _budget(check), call.tool
    if _exempt(budget, tool):
        return
    memory = check.memory("team")
    if why := _objection(check, budget, call):
        memory["refused"] = why
        advice = "Do not retry it; tell the user."
        check.deny(
            "cycles", f"Denied {printable(tool, 80) or 'a call'}: {why}. {advice}", managed=True
        )
    else:
        memory.pop("refused_rounds", None)


def on_event(check: Check) -> None:
    budget = _budget(check)
    if isinstance(check.event, events.ToolFailure):
        if job := _open_call(check, budget, check.event.id):
            outbox.abandon(check.db, job)
    elif isinstance(check.event, events.ToolResults):
        _settle_round(check, budget, check.event)
        _count_refusals(check)
    elif check.at(events.SessionStart) and budget.problem:
        check.tell_user(f"{budget.problem} Until that is mended, every tool call is denied.")


def on_request(check: Check) -> None:
    """No person can be asked about a tool call, so they are asked before the request after it."""
    budget = _budget(check)
    is_out = (
        budget.cycles and check.memory("team").get("refused_rounds") and outage.why(check, budget)
    )
    if is_out and outage.remainder(check, budget, None).amount is None:
        outage.report_fault(check, budget)


def on_human_prompt(check: Check) -> None:
    check.memory("team").pop("refused_rounds", None)
    left = outage.remainder(check, budget := _budget(check), None)
    if not left.is_known or (left.amount or 0) <= 0:
        known.change(check.db, budget.id, retry_ms=0)  # A wait is better than a certain denial.


def finish(check: Check, began_s: float) -> None:
    budget, db = _budget(check), check.db
    if isinstance(check.event, events.ToolCall) and check.answer.deny:  # By any rule.
        with Transaction(db):
            if job := _open_call(check, budget, check.event.id):
                outbox.abandon(db, job)
    elif check.at(events.Prompt, events.SessionEnd):
        _settle_leftovers(check, budget)
    # At once, so that the next call finds a released hold free.
    waiting = check.at(*_SETTLED_AT_ONCE) and outbox.next_to_send(
        db, budget.id, check.state.session
    )
    if waiting and budget.cycles and not known.load(db, budget.id).outage:
        _sender(check, budget).drain(
            check.state.session, lambda: time.monotonic() - began_s < _START_SENDING_WITHIN_S
        )


def _objection(check: Check, budget: SharedBudget, call: events.ToolCall) -> str | None:
    if budget.problem:
        return budget.problem.rstrip(".")
    if not (call.tool and call.id):
        return "the hook's input names no tool or call, so Cycles cannot be asked"
    job = _open_call(check, budget, call.id)
    if job is None:
        return "its Cycles charge could not be saved. `mcp-cost doctor` says more"
    answer = job.outcome
    if answer is None:
        return (
            _in_outage(check, budget) if outage.why(check, budget) else "Cycles could not be asked"
        )
    return _forbidden(call.tool, answer.caps or {}) if answer.status == GRANTED else answer.why


def _in_outage(check: Check, budget: SharedBudget) -> str | None:
    left = outage.remainder(check, budget, None)  # This call's own price is taken off already.
    if left.amount is None:
        outage.report_fault(check, budget)
        state, fault = check.state, check.faults[-1]
        choice = binding.on_error(state, check.now_ms, managed=True)
        goes_on = choice == binding.ALLOW or fault.key in state.queue.agreed
        return None if goes_on else fault.text.rstrip(".")
    if left.why_less or left.amount < 0:
        return outage.stop_text(check, budget, left)
    outage.tell(check, budget, left)
    return None


def _settle_round(check: Check, budget: SharedBudget, results: events.ToolResults) -> None:
    caps: dict[str, object] = {}
    for call in results.calls:
        if job := _open_call(check, budget, call.id):
            caps.update((job.answer or {}).get("caps") or {})
            # The relay knows. A command hook has only the words to go by.
            failed = _never_ran(call.result) if call.failed is None else call.failed
            (outbox.abandon if failed else charge)(check.db, job)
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


def _settle_leftovers(check: Check, budget: SharedBudget) -> None:
    """An interrupted round sends no PostToolBatch, though some of its calls may have run."""
    for job in outbox.jobs(check.db, budget.id, outbox.CALL):
        if job.session == check.state.session:
            ran = succeeded(check.state.transcript, job.body["call_id"])
            if ran is not None or check.at(events.SessionEnd):
                with Transaction(check.db):
                    if outbox.find(check.db, budget.id, job.key) == job:
                        (charge if ran else outbox.abandon)(check.db, job)


def _exempt(budget: SharedBudget, tool: str) -> bool:
    skipped = tool and budget.cycles and re.search(budget.cycles.skip_tools, tool)
    return tool in OWN_TOOLS or bool(skipped or re.fullmatch(_CYCLES_TOOL, tool))


def _open_call(check: Check, budget: SharedBudget, call_id: str) -> OutboxJob | None:
    job = outbox.find(check.db, budget.id, _key_of(check.state.session, call_id))
    return job if job and job.kind == outbox.CALL else None


def _budget(check: Check) -> SharedBudget:
    budget = budgets.to_cycles(check.env)
    assert budget
    return budget


def _sender(check: Check, budget: SharedBudget) -> outbox.Sender:
    from mcp_cost.features.team.cycles import Cycles  # Slow, and most events need none.

    assert budget.cycles
    return outbox.Sender(
        check.db, budget.id, Cycles(budget.cycles, budget.unit), lambda: check.now_ms
    )


def _key_of(session: str, call_id: str) -> str:
    """From the ids alone, so that two identical calls are two charges and a repeat is one."""
    import hashlib

    return "mc-" + hashlib.sha256(json.dumps([session, call_id]).encode()).hexdigest()[:32]


def _forbidden(tool: str, caps: Mapping[str, Any]) -> str | None:
    if allowed := caps.get("tool_allowlist"):
        return None if tool in allowed else "it is not on the budget's tool allowlist"
    return "it is on the budget's tool denylist" if tool in caps.get("tool_denylist", ()) else None


def charge(db: Db, job: OutboxJob) -> None:
    answer = job.outcome
    body = {"spend": Expense(job.body["cost"], job.body["tool"])._asdict()}
    if answer and answer.status == GRANTED:
        outbox.update(db, OutboxJob(*job[:3], outbox.COMMIT, {**body, "hold": answer.hold}))
    else:  # It ran during an outage.
        outbox.abandon(db, job)
        outbox.add(db, OutboxJob(job.budget, f"{job.key}.unheld", job.session, outbox.RECORD, body))


def _never_ran(response: object) -> bool:
    return isinstance(response, str) and bool(re.match(_NEVER_RAN, response[:5000], re.DOTALL))


def succeeded(transcript: str, call_id: str) -> bool | None:
    """What the transcript says of a call whose round was cut short. None if it says nothing."""
    for path in transcripts.of_session(transcript) if transcript else ():
        try:
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                at = data.rfind(f'"tool_use_id":{json.dumps(call_id)}'.encode())
                if at < 0:
                    continue
                line = json.loads(data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at)])
            for block in line["message"]["content"]:
                if block.get("tool_use_id") == call_id:
                    return not block.get("is_error")
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
    return None
