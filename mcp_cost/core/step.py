"""The step: what has happened since the last prompt from a person."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core import loops
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import ToolCall

# A spawn that the user declined, or an agent that died, sends no event to say so.
STARTS_WITHIN_MS = MINUTE_MS
SILENT_FOR_MS = 30 * MINUTE_MS
_BUSY_FOR_MS = 2 * MINUTE_MS
STARTING = "spawn:"  # Before a call's id: the subagent that it is about to start.


class Stop(NamedTuple):
    """A refusal. It ends every loop of the session unless it is `alone`."""

    keys: tuple[str, ...]
    text: str
    resets_ms: int | None = None
    alone: bool = False  # It refuses one subagent, spawn or prompt, and is not remembered.
    managed: bool = False  # It holds in any mode, and through a pause.
    estimate: Estimate | None = None  # Of the request that a limit refused.


class Step:
    def __init__(self) -> None:
        self.step_ms = 0
        self.spawns = 0
        self.running: dict[str, int] = {}  # Subagents, or spawns about to be one: when to give up.
        self.begun: list[str] = []  # Those of them that have sent a request,
        self.parents: list[str] = []  # and that may be waiting for one of their own.
        self.repeats: dict[str, dict[str, int]] = {}
        self.scheduled: list[str] = []  # Fingerprints of prompts the model scheduled.
        self.polled: dict[str, int] = {}  # What a loop has spent on waiting since anything new.
        self.stopped: Stop | None = None
        self.stop_shown = False

    def begin(self, now_ms: int) -> None:
        self.step_ms, self.spawns, self.repeats, self.polled = now_ms, 0, {}, {}
        self.go_on()

    def date(self, prompt_ms: int) -> None:
        """Go by the transcript's last prompt, where no guard saw a later one."""
        self.step_ms = max(self.step_ms, prompt_ms)

    def stop(self, stop: Stop) -> None:
        self.stopped = self.stopped if stop.alone else stop

    def go_on(self) -> None:
        self.stopped, self.stop_shown = None, False

    def show_stop(self) -> bool:
        """Whether the user has yet to read the stop."""
        shown, self.stop_shown = self.stop_shown, True
        return not shown

    def at_work(self, now_ms: int) -> list[str]:
        """Subagents at work, and spawns just admitted."""
        return [name for name, until_ms in self.running.items() if until_ms > now_ms]

    def busy(self, now_ms: int) -> list[str]:
        """Subagents that will soon want another request. A new one may be waiting for them."""
        heard_since_ms = now_ms + SILENT_FOR_MS - _BUSY_FOR_MS
        heard = (name for name, until_ms in self.running.items() if until_ms > heard_since_ms)
        return [name for name in heard if name not in self.parents]

    def count_spawn(self, call_id: str | None, now_ms: int, parent: str = "") -> None:
        """With no call, its agent has started already."""
        self.parents += [parent] if parent and parent not in self.parents else []
        self.spawns += 1
        if call_id is not None:
            self.running[STARTING + call_id] = now_ms + STARTS_WITHIN_MS

    def start_agent(self, agent: str, now_ms: int) -> None:
        self.running = {name: self.running[name] for name in self.at_work(now_ms)}
        self.running.pop(next((name for name in self.running if name.startswith(STARTING)), ""), 0)
        self.running[agent] = now_ms + SILENT_FOR_MS

    def note_request(self, agent: str) -> None:
        self.begun += [agent] if agent and agent not in self.begun else []

    def hear_from(self, agent: str, now_ms: int) -> None:
        if agent in self.running:
            self.running[agent] = now_ms + SILENT_FOR_MS

    def end_agent(self, agent: str) -> None:
        self.running.pop(agent, None)
        self.parents = [other for other in self.parents if other != agent]
        self.begun = [other for other in self.begun if other != agent]
        self.repeats.pop(agent, None)
        self.polled.pop(agent, None)

    def count_round(self, agent: str, calls: Iterable[ToolCall]) -> int:
        """How often this round of calls has come up since anything new."""
        return loops.repeats(self.repeats.setdefault(agent, {}), map(loops.call_fingerprint, calls))

    def count_polling(self, agent: str, times: int, waits: bool, cost: int) -> int | None:
        """What these repeated rounds have cost, if any of them waited. Else it is a tight loop."""
        if times <= 1 and not waits:
            self.polled.pop(agent, None)
        elif waits or agent in self.polled:
            self.polled[agent] = cost + (self.polled.get(agent, 0) if times > 1 else 0)
        return self.polled.get(agent)

    def schedule(self, prompt: str) -> None:
        self.scheduled = [*self.scheduled[-99:], _fingerprint(prompt)]

    def was_scheduled(self, prompt: str) -> bool:
        return _fingerprint(prompt) in self.scheduled


def _fingerprint(prompt: str) -> str:
    return loops.fingerprint(prompt.strip()[:500])
