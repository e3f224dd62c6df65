"""Run any app's command hook: one process for one event."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from mcp_cost import apps, clock
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events
from mcp_cost.core.events import Event
from mcp_cost.guard import starting
from mcp_cost.guard.check import Answer
from mcp_cost.guard.guard import Guard
from mcp_cost.text import decode

MAX_BYTES = 64 * 2**20
Payload = dict[str, Any]
_LOOK_EVERY_MS = 250  # Nothing wakes a hook that waits.


class Hooks(Protocol):
    """What differs from one app's command hooks to another's."""

    source: AppSource
    # How long a request may be held back. An app sends it when the hook's own time is up.
    longest_wait_ms: int

    def events(self, name: str, given: Payload) -> list[Event]:
        """What the payload tells of, in order. It may be empty, if it could not be read."""

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        """Carry out the answer. What it returns is printed."""


def main(app: str, name: str) -> None:
    """`name` comes from the hook's command line, so that an unreadable payload still has one."""
    env = starting.with_parent_home(os.environ, clock.now_ms())
    hooks = apps.named(app).hooks(env)
    guard = Guard(env, hooks.source)
    if output := respond(guard, hooks, name, sys.stdin.buffer.read(MAX_BYTES + 1), moments()):
        print(json.dumps(output))
    sys.stdout.flush()
    guard.close()
    os._exit(0)  # Unloading the modules would add a tenth to the time.


def moments() -> Callable[[int], int]:
    def after(wait_ms: int) -> int:
        time.sleep(wait_ms / 1000)
        return clock.now_ms()

    return after


def read(data: bytes) -> Payload | str:
    """The payload, or why it cannot be used."""
    if len(data) > MAX_BYTES:
        return f"a hook's input is over the limit of {MAX_BYTES >> 20} MiB"
    try:
        given = json.loads(decode(data, "replace"))
    except (ValueError, RecursionError):
        return "a hook's input is not JSON"
    named = isinstance(given, dict) and all(
        isinstance(given.get(field), str) for field in ("hook_event_name", "session_id")
    )
    return given if named else "a hook's input names no event or session"


def respond(
    guard: Guard, hooks: Hooks, name: str, data: bytes, after: Callable[[int], int]
) -> Payload:
    """`after` waits for so many milliseconds, and tells the time."""
    given = read(data)
    if isinstance(given, str):
        return hooks.output(name, {}, guard.failure(hooks.events(name, {})[-1], given, after(0)))
    name, last = given["hook_event_name"], Answer()
    for event in hooks.events(name, given):
        for answer in _answers(guard, event, hooks.longest_wait_ms, after):
            last = answer.following(last)
    return hooks.output(name, given, last)


def _answers(
    guard: Guard, event: Event, longest_wait_ms: int, after: Callable[[int], int]
) -> Iterator[Answer]:
    """Put the event to the guard until it is let through or refused."""
    began_ms = now_ms = after(0)
    while True:
        yield (answer := guard.handle(event, now_ms))
        event = answer.again or event
        if answer.wait_ms is None or not isinstance(event, events.Spend):
            return
        now_ms = after(min(answer.wait_ms, _LOOK_EVERY_MS))
        event.repeated, event.out_of_time = True, now_ms - began_ms > longest_wait_ms
