"""A session at one moment, one event's check of it, and the answer that the check builds up."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mcp_cost import command
from mcp_cost.config.settings import Settings
from mcp_cost.core import binding, events
from mcp_cost.core.events import Event
from mcp_cost.core.queue import Question
from mcp_cost.core.session import Session
from mcp_cost.core.standing import Fault
from mcp_cost.core.step import Stop
from mcp_cost.ledger import decisions
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Db, get_meta
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices


class View:
    def __init__(
        self,
        db: Db,
        paths: Paths,
        env: Mapping[str, str],
        prices: Prices,
        state: Session,
        now_ms: int,
    ) -> None:
        self.db, self.paths, self.env = db, paths, env
        self.prices, self.state, self.now_ms = prices, state, now_ms

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def mode(self) -> str:
        """`enforce`, `observe`, `off` or `paused`."""
        return binding.mode(self.state, self.now_ms)

    def binds(self, *, managed: bool = False) -> bool:
        return binding.binds(self.state, self.now_ms, managed=managed)

    @property
    def stop(self) -> Stop | None:
        """The stop that is in force."""
        return binding.stop_in_force(self.state, self.now_ms)

    def limit(self, key: str) -> int | None:
        return binding.limit_of(self.state, key, self.now_ms)


def heed_resume(db: Db, state: Session) -> None:
    """`mcp-cost resume` ends every session's pause. It only tightens, so the store may say so."""
    overrides = state.overrides
    if overrides.paused_until_ms and get_meta(db, "resumed_ms", 0) > overrides.paused_ms:
        overrides.resume()


# Only these can put words before the model without causing a request.
_CARRY_CONTEXT = (events.SessionStart, events.Prompt, events.ToolResults)


class Answer:
    """What the guard decided. The app translates it; none of its fields can allow anything."""

    def __init__(self) -> None:
        self.refuse: str | None = None  # End this loop, or block this prompt or compaction.
        self.alone = False  # That refusal leaves the session's other loops at work.
        self.deny: str | None = None  # Refuse this tool call, spawn or settings change.
        self.reply: str | None = None  # A slash command's output.
        self.for_user: list[str] = []
        self.for_model: list[str] = []
        self.subagent_model: str | None = None
        self.status_line: str | None = None  # Empty clears it.
        self.headroom: int | None = None  # The app stops by it, should no guard answer.
        self.cap: int | None = (
            None  # The lower maximum that an admitted request is to be sent with.
        )
        # After any of these three, the app puts the event again, or `again` in its place.
        self.wait_ms: int | None = None
        self.question: Question | None = None
        self.measure = False  # It counts the prompt's tokens.
        self.again: Event | None = None
        self.fault: str | None = None  # The guard failed, and the app asks whether to go on.
        self.afresh = False  # It clears the conversation, and keeps the refused prompt to hand.
        self.refresh_at_ms: int | None = None  # When it is to propose a `SideCall` of that kind.
        self.suggestion: str | None = None  # A prompt to offer the user.
        # In answer to a request: the calls that a feature must hear of before they run, as
        # regular expressions for `TOOL {input as JSON}`. Asking about every one slows each turn.
        self.watched_calls: list[str] = []
        self.want_breakdown = False  # The app follows up with a `Breakdown` event.

    def spelled_out(self, env: Mapping[str, str]) -> Answer:
        """Make each terminal command that it names one that this user has."""
        for name in ("refuse", "deny", "reply"):
            if text := getattr(self, name):
                setattr(self, name, command.spelled_out(text, env))
        self.for_user = [command.spelled_out(text, env) for text in self.for_user]
        return self

    def following(self, earlier: Answer) -> Answer:
        """Where one hook puts several events, or one again and again, nothing said is lost."""
        self.for_user[:0], self.for_model[:0] = earlier.for_user, earlier.for_model
        self.deny = self.deny or earlier.deny
        self.subagent_model = self.subagent_model or earlier.subagent_model
        return self

    @property
    def is_final(self) -> bool:
        return self.wait_ms is None and not self.question and not self.measure


class News(NamedTuple):
    """Something that a person who has walked away would want to hear of."""

    kind: str  # asking, waiting or stopped
    key: str
    text: str
    until_ms: int | None = None


class Check(View):
    def __init__(self, view: View, event: Event) -> None:
        super().__init__(view.db, view.paths, view.env, view.prices, view.state, view.now_ms)
        self.event = event
        self.agent = event.agent
        self.answer = Answer()
        self.faults: list[Fault] = []
        self.news: News | None = None
        self.booked: Charge | None = None  # The response that this event reported.
        self.afterwards: Callable[[], None] | None = None  # Run once the lock is released.

    def at(self, *kinds: type[Event]) -> bool:
        return isinstance(self.event, kinds)

    @property
    def is_quiet(self) -> bool:
        return self.mode in ("off", "paused")

    def memory(self, part: str) -> dict[str, Any]:
        """A part's own JSON, saved with the session. Keep it small: every reply carries it."""
        return self.state.features.setdefault(part, {})

    def first_time(self, notice: str, again_after_ms: int | None = None) -> bool:
        return self.state.notices.first_time(notice, self.now_ms, again_after_ms)

    def tell_user(self, text: str) -> None:
        self.answer.for_user.append(text)

    def tell_model(self, text: str) -> None:
        """The main loop always hears it, if need be later. A subagent hears what arose in it."""
        if self.agent and self.at(*_CARRY_CONTEXT):
            self.answer.for_model.append(text)
        self.state.notices.keep_for_model(text)

    def deliver_notes(self) -> None:
        goes_on = self.answer.is_final and not self.answer.refuse
        if self.at(*_CARRY_CONTEXT) and not self.agent and goes_on:
            self.answer.for_model += self.state.notices.take_for_model()

    def notify(self, key: str, text: str, advice: str = "") -> None:
        """A notice to user and model. The advice is for the model alone."""
        self.tell_user(text)
        self.tell_model(f"{text} {advice}".strip())
        self.log("notice", key, text)

    def log(self, kind: str, key: str, text: str, actor: str = "guard") -> None:
        entry = decisions.LogEntry(self.now_ms, self.state.session, kind, actor, key, text)
        decisions.record(self.db, entry)

    def fault(
        self, key: str, text: str, *, limits_known: bool = False, managed: bool = False
    ) -> None:
        """Something of ours is broken. Say so at each event, before its verdict, while it lasts."""
        self.faults.append(Fault(key, text, limits_known, managed))

    def deny(self, key: str, reason: str, *, managed: bool = False) -> bool:
        """Refuse a tool call or spawn, if that binds now; return whether it was refused."""
        if not self.binds(managed=managed):
            self._observe(key, f"would have denied a call. {reason}")
            return False
        self.answer.deny = reason
        self.log("denial", key, reason, "model")
        return True

    def halt(self, stop: Stop) -> bool:
        """Refuse a request or prompt, if the stop binds now; return whether it was refused."""
        if not self.binds(managed=stop.managed):
            first_line = stop.text.partition("\n")[0].replace("Stopped", "stopped", 1)
            self._observe(stop.keys[0], f"would have {first_line}")
            return False
        self.answer.refuse, self.answer.alone = stop.text, stop.alone
        if stop != self.state.step.stopped:
            self.log("stop", stop.keys[0], stop.text)
            self.state.step.stop(stop)
            self.news = self.news if stop.alone else News("stopped", stop.keys[0], stop.text)
        return True

    def _observe(self, key: str, what: str) -> None:
        if self.mode == "observe" and self.first_time(f"observed:{key}"):
            self.tell_user(f"Observing only; {what}")
            self.log("notice", key, f"Observing only; {what}")


def signed(text: str) -> str:
    return f"mcp-cost: {text}"
