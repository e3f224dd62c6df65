"""Claude Code's hook payloads, and the relay's own, as the core's events."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mcp_cost.apps.claude_code import answers, senders
from mcp_cost.apps.claude_code.ways import is_attended
from mcp_cost.apps.driver import Payload
from mcp_cost.core import events, loops, origins
from mcp_cost.core.estimate import tokens_in
from mcp_cost.core.events import Event
from mcp_cost.core.usage import count
from mcp_cost.fields import object_of, objects_of, text_of
from mcp_cost.money import MAX_USD, microcents
from mcp_cost.providers.anthropic.usage import read_usage

OWN_SERVER = "plugin:mcp-cost:cost"
OWN_TOOL_PREFIX = "mcp__plugin_mcp-cost_cost__"
# The guard itself must hear of these tools before they run.
WATCHED = f"^(WebSearch|CronCreate|ScheduleWakeup|{OWN_TOOL_PREFIX})"
# A picture is scaled down before it is sent, and Read takes ten pages of a PDF whole.
_MEDIA_TOKENS = {"image": 4_000, "document": 30_000}
_WAITING_TOOLS = ("TaskOutput", "BashOutput", "Monitor", "Sleep")


def parse(given: Payload, env: Mapping[str, str]) -> Event:
    event = _KINDS.get(given["hook_event_name"], lambda _: Event())(given)
    event.session, event.agent = text_of(given, "session_id", 200), text_of(given, "agent_id")
    event.transcript, event.cwd = text_of(given, "transcript_path"), text_of(given, "cwd")
    event.project = text_of(given, "project") or event.cwd
    event.model = event.model or text_of(given, "model")
    event.window = count(object_of(given, "context_window").get("context_window_size")) or None
    if usage := object_of(given, "session_usage"):
        event.report = _report(usage)
    if isinstance(launched := given.get("launched"), list):
        event.launched = tuple(map(str, launched))
    event.withdrawn = text_of(given, "withdrawn")
    event.model = answers.resolve(event.model, env)
    if isinstance(event, events.Spend):
        _spending(event, given, env)
    elif isinstance(event, events.Command) and not (given.get("origin") or is_attended(env)):
        event.origin = origins.PROGRAM
    return event


def _spending(event: events.Spend, given: Payload, env: Mapping[str, str]) -> None:
    event.ticket, began_ms = text_of(given, "ticket"), given.get("began_ms")
    event.began_ms = began_ms if isinstance(began_ms, int) else None
    event.answered, event.choice = "choice" in given, text_of(given, "choice", 200) or None
    event.repeated = bool(given.get("repeated"))
    event.measured = count(given["prompt_tokens"]) if "prompt_tokens" in given else None
    if not isinstance(event, events.Prompt):
        asked = count(given.get("max_tokens"))
        event.size = answers.size_for(event.model, env, asked)._replace(
            retries=answers.retries_of(event, asked),
            fast=given.get("fast") is True,
            advisor=answers.resolve(text_of(given, "advisor", 200), env),
        )


def _report(usage: Payload) -> events.Report:
    usd, context = object_of(usage, "cost").get("usd"), usage.get("context")
    return events.Report(
        total=microcents(usd) if isinstance(usd, (int, float)) and 0 <= usd <= MAX_USD else None,
        context=(count(context.get("tokens")) or None, count(context.get("window")) or None)
        if isinstance(context, dict)
        else None,
        shares=tuple(
            events.Share(
                kind=text_of(one, "kind"),
                percent=one.get("percentUsed"),
                resets=one.get("resetsAt"),
            )
            for one in objects_of(usage, "rateLimits")
        ),
    )


def _prompt(given: Payload) -> Event:
    text, kind = text_of(given, "prompt"), text_of(given, "origin")
    return events.Prompt(
        text=text,
        tokens=tokens_in(count(given.get("bytes"))) or _tokens(given.get("prompt", "")),
        origin=senders.of(kind, text),
        attested=bool(kind),
        is_own_command=text.startswith("/mcp-cost:"),
        is_result=text.startswith("<task-notification"),
    )


def _command(given: Payload) -> Event:
    """A command hook gets no origin, but only a typed command reaches it as an expansion."""
    plugin, _, name = text_of(given, "command_name").rpartition(":")
    if (plugin, name) == ("", "btw"):
        return events.SideCall()
    arguments, origin = text_of(given, "command_args").strip(), senders.of(text_of(given, "origin"))
    return events.Command(plugin=plugin, name=name, arguments=arguments, origin=origin)


def _response(given: Payload) -> Event:
    raw, began_ms = object_of(given, "response"), given.get("began_ms")
    return events.Response(
        ticket=text_of(given, "ticket"),
        model=text_of(raw, "model", 200),
        usage=read_usage(raw) if raw else None,
        answered=bool(given.get("stop_reason")),
        began_ms=began_ms if isinstance(began_ms, int) else None,
        hit_maximum=given.get("stop_reason") == "max_tokens",
        kind=text_of(given, "kind"),
    )


def _tool_call(given: Payload) -> events.ToolCall:
    tool, arguments = text_of(given, "tool_name"), object_of(given, "tool_input")
    call = events.ToolCall(id=text_of(given, "tool_use_id"), tool=tool, input=arguments)
    call.is_own, call.searches = tool.startswith(OWN_TOOL_PREFIX), tool == "WebSearch"
    call.result = given.get("tool_response")
    command = text_of(arguments, "command", 2000)
    call.waits = tool in _WAITING_TOOLS or loops.is_waiting(command)
    if tool in ("CronCreate", "ScheduleWakeup"):
        call.schedules = text_of(arguments, "prompt")
    elif tool in ("Agent", "Task"):  # Here `model` is the calling loop's.
        call.spawn = _spawn(
            {**arguments, "tool_use_id": call.id, "parent_model": given.get("model")}
        )
    return call


def _tool_results(given: Payload) -> Event:
    calls, errored = (
        tuple(map(_tool_call, objects_of(given, "tool_calls"))),
        given.get("errored_calls"),
    )
    for call in calls:
        call.failed = call.id in errored if isinstance(errored, list) else None
    left_out = tokens_in(count(given.get("clipped_bytes")))
    return events.ToolResults(calls=calls, tokens=left_out + sum(_tokens(c.result) for c in calls))


def _tokens(result: object) -> int:
    """A result is text, or a list of blocks."""
    blocks = result if isinstance(result, list) else [result]
    return sum(
        _MEDIA_TOKENS.get(text_of(block, "type") if isinstance(block, dict) else "")
        or tokens_in(len(str(block).encode("utf-8", "replace")))
        for block in blocks
    )


def _side_call(given: Payload) -> Event:
    return events.SideCall(
        kind=text_of(given, "kind"),
        asked_for=given.get("trigger") == "manual",
        continues=bool(given.get("continues")),
        tokens=tokens_in(count(given.get("bytes"))),
    )


def _spawn(given: Payload) -> events.Spawn:
    return events.Spawn(
        id=text_of(given, "tool_use_id"),
        agent_type=text_of(given, "subagent_type"),
        model=text_of(given, "model"),
        parent_model=text_of(given, "parent_model"),
        tokens=tokens_in(count(given.get("bytes")) or len(text_of(given, "prompt"))),
        resumes=bool(given.get("resume")),
    )


def _agent_start(given: Payload) -> Event:
    agent_type = text_of(given, "agent_type")
    return events.AgentStart(
        agent_type=agent_type,
        of_workflow=agent_type == "workflow-subagent",
        is_fork=agent_type == "fork",
    )


def _dialog(given: Payload) -> Event:
    if given.get("mcp_server_name") != OWN_SERVER:
        return Event()
    if given["hook_event_name"] == "Elicitation":
        return events.Dialog(message=text_of(given, "message"))
    return events.DialogAnswer(accepted=given.get("action") == "accept")


_KINDS: dict[str, Callable[[Payload], Event]] = {
    "SessionStart": lambda given: events.SessionStart(source=text_of(given, "source")),
    "SessionEnd": lambda _: events.SessionEnd(),
    "UserPromptSubmit": _prompt,
    "UserPromptExpansion": _command,
    "PreToolUse": _tool_call,
    "PostToolUseFailure": lambda given: events.ToolFailure(id=text_of(given, "tool_use_id")),
    "PostToolBatch": _tool_results,
    "SubagentStart": _agent_start,
    "SubagentStop": lambda given: events.LoopEnd(sent_back=bool(given.get("stop_hook_active"))),
    "Stop": lambda given: events.TurnEnd(sent_back=bool(given.get("stop_hook_active"))),
    "PreCompact": lambda given: events.SideCall(
        kind=events.COMPACTION, asked_for=given.get("trigger") != "auto"
    ),
    "ConfigChange": lambda given: events.SettingsChange(
        path=text_of(given, "file_path"), source=text_of(given, "source")
    ),
    "Elicitation": _dialog,
    "ElicitationResult": _dialog,
    # The relay's own.
    "Request": lambda given: events.Request(early=bool(given.get("early"))),
    "SideCall": _side_call,
    "Response": _response,
    "Spawn": _spawn,
    "AgentEnd": lambda _: events.AgentEnd(),
    "Breakdown": lambda given: events.Breakdown(listing=object_of(given, "breakdown")),
}
