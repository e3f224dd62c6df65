"""Run any app's command hook: one process for one event."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from mcp_cost import apps, clock, processes
from mcp_cost.apps.source import AppSource
from mcp_cost.core import events
from mcp_cost.core.events import Event
from mcp_cost.guard import starting
from mcp_cost.guard.check import Answer, signed
from mcp_cost.guard.guard import Guard
from mcp_cost.text import decode

MAX_BYTES = 64 * 2**20
Payload = dict[str, Any]
_LOOK_EVERY_MS = 250  # Nothing wakes a hook that waits.


class Hooks(Protocol):
    """What differs from one app's command hooks to another's."""

    env: Mapping[str, str]
    source: AppSource
    # How long a request may be held back. An app sends it when the hook's own time is up.
    longest_wait_ms: int

    def events(self, name: str, given: Payload) -> list[Event]:
        """What the payload tells of, in order. It may be empty, if it could not be read."""

    def output(self, name: str, given: Payload, answer: Answer) -> Payload:
        """Carry out the answer. What it returns is printed."""

    def measure(self, given: Payload) -> int:
        """The prompt's tokens, where the app `measures`."""
        return 0

    def keeps_waiting(self, event: Event, answer: Answer) -> bool:
        """Whether to hold back a refused request, where the app would send it all the same."""
        return False

    def was_cancelled(self, given: Payload) -> bool:
        """Whether the user has given up a request that waits, where that does not end its hook."""
        return False

    def show_wait(self, text: str) -> bool:
        """Show why a request waits, again at each look, and "" at the end. False if it cannot."""
        return False


def main(app: str, name: str) -> None:
    """`name` comes from the hook's command line, so that an unreadable payload still has one."""
    hooks = apps.named(app).hooks(starting.with_parent_home(os.environ, clock.now_ms()))
    guard, data = Guard(hooks.env, hooks.source), sys.stdin.buffer.read(MAX_BYTES + 1)
    if output := respond(guard, hooks, name, data, moments(hooks.source.pid)):
        print(json.dumps(output))
    sys.stdout.flush()
    guard.close()
    os._exit(0)  # Unloading the modules would add a tenth to the time.


def moments(app_pid: int) -> Callable[[int], int]:
    parent = os.getppid()

    def after(wait_ms: int) -> int:
        time.sleep(wait_ms / 1000)
        if wait_ms and not (os.getppid() == parent and processes.lineage(app_pid)):
            sys.exit()  # The app has gone, or has given up the request.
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
        last = _decide(guard, hooks, event, given, after).following(last)
        if last.deny or (last.refuse and isinstance(event, events.Spend)):
            break
    return hooks.output(name, given, last)


def _decide(
    guard: Guard, hooks: Hooks, event: Event, given: Payload, after: Callable[[int], int]
) -> Answer:
    """Put the event to the guard until it is let through or refused."""
    began_ms = now_ms = after(0)
    answer, shown = Answer(), ""
    while True:
        answer = guard.handle(event, now_ms).following(answer)
        event = answer.again or event
        is_kept = bool(answer.refuse) and hooks.keeps_waiting(event, answer)
        if (answer.is_final and not is_kept) or not isinstance(event, events.Spend):
            break
        if answer.measure:
            event.measured = hooks.measure(given)
            continue
        news = [*answer.for_user, *filter(None, [answer.refuse])]
        text = "\n".join(map(signed, dict.fromkeys(news))) or shown
        if text and hooks.show_wait(text):
            answer.for_user, shown = [], text
        now_ms = after(min(answer.wait_ms or _LOOK_EVERY_MS, _LOOK_EVERY_MS))
        if hooks.was_cancelled(given):
            answer.refuse = "Nothing was sent."
            break
        event.repeated, event.out_of_time = True, now_ms - began_ms > hooks.longest_wait_ms
    if shown:
        hooks.show_wait("")
    return answer
