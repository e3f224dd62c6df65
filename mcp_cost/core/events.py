"""What can happen in a session. An app parses its payloads into these, once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.core.record import Record
from mcp_cost.core.usage import Usage


class Abilities(Record):
    """What an app can do for the guard. With none, it can only refuse between tool calls."""

    gates: bool = False  # It asks before each request and spawn, and reports each response.
    remembers: bool = False  # It keeps the session's state, out of the model's reach.
    holds: bool = False  # It can hold a request back for as long as that takes.
    shortens: bool = False  # It can give a request a lower maximum,
    shares_cap: bool = False  # though only one for all that are being sent.
    measures: bool = False  # It can count the main loop's prompt, if it is asked to.
    asks: bool = False  # It has a dialog. Without one, a person answers from a terminal.
    attended: bool = False  # A person is there, and not only a program.
    draws: bool = False  # It has a line under the prompt, and can say what the context holds.
    shares_process: bool = False  # One process serves many sessions, which have nothing in common.
    session_variable: str = ""  # Then, what names the session in its model's shell.
    mute: bool = False  # It shows none of our words while it holds a request back.
    patience_s: float = 8.0  # How long the guard may wait for something during one event.
    login: str = ""  # Who pays, where that is sure before any response. See `core.payers`.
    slash: bool = False  # It has our slash commands.
    # In its own words: how to make answers shorter, and how a model resumes a subagent.
    shorter: str = ""
    resumes_with: str = ""


class Share(Record):
    """How much of one allowance window is used, as reported. The pace checks the figures."""

    kind: str
    percent: object
    resets: object


class Report(Record):
    """The app's own figures, which come with most events where it `gates`."""

    total: int | None = None  # What this process has spent, at list prices.
    context: tuple[int | None, int | None] | None = None  # The main loop's tokens, and its window.
    shares: tuple[Share, ...] = ()


class Size(NamedTuple):
    """What a request may come to if it is left alone. Lengths are in tokens."""

    longest: int = 0
    top: int = 0  # A cap above this might raise its maximum instead.
    fixed: bool = False  # It cannot be given a lower one.
    retries: int = 0  # How often the app sends it again, unseen, while its answer is cut.
    fast: bool = False  # It asks for the fast or priority tier.
    advisor: str = ""  # A model that may read the whole prompt inside the same request.
    prompt: Usage | None = None  # The most that its prompt can be, where the request is at hand.


class Event(Record):
    """By itself, an event that the guard has no use for but as a sign of life."""

    session: str = ""
    agent: str = ""  # Empty for the main loop.
    transcript: str = ""
    cwd: str = ""
    project: str = ""
    model: str = ""
    provider: str = ""  # Whose prices apply, where the model's name does not tell.
    payer: str = ""  # See `core.payers`. Empty if the event does not tell.
    window: int | None = None
    report: Report | None = None
    ticket: str = ""  # These two are of the request that it tells of, or leads to.
    size: Size = Size()
    launched: tuple[str, ...] = ()  # Requests that have been sent since the last event.
    withdrawn: str = ""  # An early request that was admitted, and will not be sent.


class SessionStart(Event):
    source: str = ""  # startup, resume, fork, clear or compact


class SessionEnd(Event):
    pass


class Spend(Event):
    """Something that leads to a request. While it is held back, it is sent again and again."""

    began_ms: int | None = None
    repeated: bool = False  # It has been held back, and the rest of the event is known already.
    out_of_time: bool = False  # The app can hold it back no longer.
    measured: int | None = None  # The prompt's tokens, once the guard has asked for them.
    answered: bool = False  # The guard's question has been put to the user,
    choice: str | None = None  # who chose this, or nothing.


class Prompt(Spend):
    text: str = ""  # How it begins.
    tokens: int = 0
    origin: str = ""  # As in origins.py.
    attested: bool = False  # Whether the app named the origin, or it was told from the text.
    is_own_command: bool = False
    is_result: bool = False  # A finished agent's, which cannot be sent again.


class Command(Event):
    plugin: str = ""
    name: str = ""
    arguments: str = ""
    origin: str = ""


class Request(Spend):
    # Put before the app is sure to make it. Unless it goes untouched, it is put again when due.
    early: bool = False
    replaces: bool = False  # The loop's earlier requests failed, and nothing said so.
    tokens: int = 0  # What has joined the loop's prompt since its last response, if the app knows.


class Response(Event):
    """The end of a `Request` or a `SideCall`, whether or not it went out.

    With no ticket, it is of its loop's oldest request.
    """

    id: str = ""  # The provider's, if the app tells it.
    usage: Usage | None = None  # None if no answer came.
    answered: bool = False  # The model finished, whether or not its usage was reported.
    began_ms: int | None = None
    hit_maximum: bool = False
    cut: bool = False  # It was broken off, and is billed all the same. Any usage is the least.
    kind: str = ""  # That of a side call, where its usage is reported.


SIDE_CALLS = "model-calls"  # The agent under which calls outside any loop are booked.
COMPACTION, SEARCH, ASIDE, PLUGIN = "compaction", "search", "aside", "plugin"
REFRESH = "refresh"  # Our own, which reads the main loop's cache to keep it warm.


class SideCall(Spend):
    """A request outside any loop."""

    kind: str = ASIDE
    asked_for: bool = True  # False when the app or another plugin makes it unbidden.
    continues: bool = True  # Its prompt begins with the loop's conversation.
    tokens: int = 0  # Of its own text.


def is_optional(event: Event) -> bool:
    """A call that can be refused while the session goes on."""
    return isinstance(event, SideCall) and event.kind in (PLUGIN, REFRESH)


def leads_to_spend(event: Event) -> bool:
    """Our own commands cost nothing, and a finished agent's result would be lost if refused."""
    if isinstance(event, Prompt):
        return not (event.is_own_command or event.is_result)
    return isinstance(event, (Spend, ToolResults, LoopEnd))


def unreported_compaction(event: Event) -> str:
    """The ticket of this loop's compaction, if one process holds it and another sees its end."""
    return f"{event.session}:{event.agent}:{COMPACTION}"


def is_early(event: Event) -> bool:
    return isinstance(event, Request) and event.early


def is_refresh(event: Event) -> bool:
    """The proposal of one, or its end."""
    return isinstance(event, (SideCall, Response)) and event.kind == REFRESH


class Reservation(Event):
    """Money to be held for paid work outside the app."""


class ToolCall(Event):
    id: str = ""
    tool: str = ""
    input: Mapping[str, Any] = {}
    is_own: bool = False  # One of our MCP tools.
    searches: bool = False  # It makes a request of its own, which nothing else can gate.
    waits: bool = False  # It sleeps, or asks whether something slow has finished.
    schedules: str | None = None  # The prompt that it will send later.
    spawn: Spawn | None = None  # The subagent that it starts.
    result: object = None  # These two only in `ToolResults`,
    failed: bool | None = None  # and this one only if the app knows.


class ToolFailure(Event):
    id: str = ""


class ToolResults(Event):
    calls: tuple[ToolCall, ...] = ()
    tokens: int = 0  # What they add to the loop's next prompt.


class Spawn(Event):
    """`model` is the one asked for, if any."""

    id: str = ""
    agent_type: str = ""
    parent_model: str = ""
    tokens: int = 0  # Of its brief.
    resumes: bool = False  # It brings an earlier subagent back.


class AgentStart(Event):
    agent_type: str = ""
    of_workflow: bool = False
    is_fork: bool = False  # It begins with a copy of the conversation.


class AgentEnd(Event):
    """With no agent, every subagent has ended."""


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
    """What the context holds, as the app lists it."""

    listing: Mapping[str, Any] = {}
