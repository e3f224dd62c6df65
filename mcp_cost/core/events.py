"""What can happen in a session. A harness parses its payloads into these, once."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost.hints import Any, Record
from mcp_cost.meter.usage import Usage


class Abilities(Record):
    """What a harness can do for the guard. With none, it can only refuse between tool calls."""

    gates: bool = False  # It asks before each request and spawn, and reports each response.
    remembers: bool = False  # It keeps the session's state, out of the model's reach.
    draws: bool = False  # It has a line under the prompt, and can say what the context holds.
    patience_s: float = 8.0  # How long the guard may wait for something during one event.


class Share(Record):
    """How much of one allowance window is used, as reported. The pace checks the figures."""

    kind: str
    percent: object
    resets: object


class Report(Record):
    """The harness's own figures, which come with most events where it `gates`."""

    total: int | None = None  # What this process has spent, at list prices.
    context: tuple[int | None, int | None] | None = None  # The main loop's tokens, and its window.
    shares: tuple[Share, ...] = ()


class Event(Record):
    """By itself, an event that the guard has no use for but as a sign of life."""

    session: str = ""
    agent: str = ""  # Empty for the main loop.
    transcript: str = ""
    cwd: str = ""
    project: str = ""
    model: str = ""
    window: int | None = None
    report: Report | None = None


class SessionStart(Event):
    source: str = ""  # startup, resume, fork, clear or compact


class SessionEnd(Event):
    pass


class Prompt(Event):
    text: str = ""
    origin: str = ""  # As in origins.py.
    attested: bool = False  # Whether the harness named the origin, or it was told from the text.
    is_own_command: bool = False
    is_result: bool = False  # A finished agent's, which cannot be sent again.


class Command(Event):
    plugin: str = ""
    name: str = ""
    arguments: str = ""
    origin: str = ""


class Request(Event):
    ticket: str = ""


class Response(Event):
    ticket: str = ""
    usage: Usage | None = None  # None if no answer came.
    answered: bool = False  # The model finished, whether or not its usage was reported.
    began_ms: int | None = None


class SideCall(Event):
    """A request outside any loop: a compaction, or a question on the side."""

    asked_for: bool = True  # False when the harness compacts by itself.


class Reservation(Event):
    """Money to be held for paid work outside the harness."""


class ToolCall(Event):
    id: str = ""
    tool: str = ""
    input: Mapping[str, Any] = {}
    is_own: bool = False  # One of our MCP tools.
    searches: bool = False  # It makes a request of its own, which nothing else can gate.
    schedules: str | None = None  # The prompt that it will send later.
    spawn: Spawn | None = None  # The subagent that it starts.
    result: object = None  # These two only in `ToolResults`,
    failed: bool | None = None  # and this one only if the harness knows.


class ToolFailure(Event):
    id: str = ""


class ToolResults(Event):
    calls: tuple[ToolCall, ...] = ()


class Spawn(Event):
    """`model` is the one asked for, if any."""

    id: str = ""
    agent_type: str = ""
    parent_model: str = ""


class AgentStart(Event):
    agent_type: str = ""
    of_workflow: bool = False


class AgentEnd(Event):
    pass


class LoopEnd(Event):
    """The model has finished. Another plugin can still send it back to work."""

    sent_back: bool = False  # That has happened already.


class TurnEnd(LoopEnd):
    """The main loop's."""


class SettingsChange(Event):
    path: str = ""
    source: str = ""


class Dialog(Event):
    """Our MCP server has put a question to the user."""

    message: str = ""


class DialogAnswer(Event):
    accepted: bool = False


class Breakdown(Event):
    """What the context holds, as the harness lists it."""

    listing: Mapping[str, Any] = {}
