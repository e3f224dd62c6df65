"""One event being handled, and the answer that is built up for it."""

from __future__ import annotations

from mcp_cost.core.decide import Stop
from mcp_cost.fields import object_of, text_of
from mcp_cost.hints import Any
from mcp_cost.ledger.view import View
from mcp_cost.store import decisions

OWN_SERVER = "plugin:mcp-cost:cost"
OWN_TOOL_PREFIX = "mcp__plugin_mcp-cost_cost__"
OWN_COMMAND_PREFIX = "/mcp-cost:"
MAX_EVENT_BYTES = 64 * 2**20
MOST_SAID = 200
_SPEND = ("Request", "UserPromptSubmit", "PostToolBatch", "PreCompact", "Stop", "SubagentStop")
# Only these can put words before the model without causing a request.
_CARRY_CONTEXT = ("SessionStart", "UserPromptSubmit", "PostToolBatch")


class Answer:
    """What the guard decided. Each way in translates it; none of its fields can allow anything."""

    def __init__(self) -> None:
        self.refuse: str | None = None  # End this loop, or block this prompt or compaction.
        self.deny: str | None = None  # Refuse this tool call, spawn or settings change.
        self.reply: str | None = None  # A slash command's output.
        self.for_user: list[str] = []
        self.for_model: list[str] = []
        self.subagent_model: str | None = None
        self.status_line: str | None = None  # The relay shows it; empty clears it.
        self.headroom: int | None = None  # The relay stops by it, should no worker answer.
        self.want_breakdown = False  # The relay follows up with a `Breakdown` event.

    def block(self, event: dict[str, Any], why: str) -> None:
        """`on_error: block`: refuse whatever would spend. Our own commands still answer."""
        text = f'{why} Work is blocked because "on_error" is "block". `mcp-cost doctor` says more.'
        name = event.get("hook_event_name")
        if name in ("PreToolUse", "Spawn"):
            self.deny = self.refuse = text
        elif name in _SPEND and not text_of(event, "prompt").startswith(OWN_COMMAND_PREFIX):
            self.refuse = text


class Turn(View):
    """`event` is a command hook's payload, or one of the relay's own; docs/architecture.md."""

    def __init__(self, view: View, event: dict[str, Any]) -> None:
        super().__init__(view.db, view.paths, view.env, view.prices, view.state, view.now_ms)
        self.event = event
        self.name = self.text("hook_event_name")
        self.agent = self.text("agent_id")
        self.answer = Answer()

    def text(self, field: str) -> str:
        return text_of(self.event, field)

    def mapping(self, field: str) -> dict[str, Any]:
        return object_of(self.event, field)

    @property
    def stance(self) -> str:
        return self.state.stance(self.now_ms)

    def memory(self, part: str) -> dict[str, Any]:
        """A part's own JSON, pinned with the session. Keep it small: every reply carries it."""
        return self.state.parts.setdefault(part, {})

    def first_time(self, notice: str, again_after_ms: int | None = None) -> bool:
        said = self.state.said
        last_ms = said.get(notice)
        if last_ms is not None and (
            again_after_ms is None or self.now_ms - last_ms < again_after_ms
        ):
            return False
        said[notice] = self.now_ms
        if len(said) > MOST_SAID:
            del said[next(iter(said))]
        return True

    def tell_user(self, text: str) -> None:
        self.answer.for_user.append(text)

    def tell_model(self, text: str) -> None:
        """The main loop always hears it, if need be later. A subagent hears what arose in it."""
        if self.agent and self.name in _CARRY_CONTEXT:
            self.answer.for_model.append(text)
        self.state.for_model = [*self.state.for_model[-7:], text]

    def deliver_notes(self) -> None:
        if self.name in _CARRY_CONTEXT and not self.agent and not self.answer.refuse:
            self.answer.for_model += self.state.for_model
            self.state.for_model = []

    def notify(self, key: str, text: str, advice: str = "") -> None:
        """A notice to user and model. The advice is for the model alone."""
        self.tell_user(text)
        self.tell_model(f"{text} {advice}".strip())
        self.log("notice", key, text)

    def log(self, kind: str, key: str, text: str, actor: str = "guard") -> None:
        entry = decisions.Decision(self.now_ms, self.state.session, kind, actor, key, text)
        decisions.record(self.db, entry)

    def deny(self, key: str, reason: str, *, managed: bool = False) -> bool:
        """Refuse a tool call or spawn, if the mode allows; return whether it was refused."""
        if self.stance == "enforce" or managed:
            self.answer.deny = reason
            self.log("denial", key, reason, "model")
            return True
        self._observe(key, f"would have denied a call. {reason}")
        return False

    def stop(self, stop: Stop) -> bool:
        """Refuse a request or prompt, if the mode allows; return whether it was refused."""
        if self.stance != "enforce" and not stop.managed:
            first_line = stop.text.partition("\n")[0].replace("Stopped", "stopped", 1)
            self._observe(stop.keys[0], f"would have {first_line}")
            return False
        self.answer.refuse = stop.text
        self.log("stop", stop.keys[0], stop.text)
        if not stop.alone:
            self.state.stopped = list(stop)
        return True

    def _observe(self, key: str, what: str) -> None:
        if self.stance == "observe" and self.first_time(f"observed:{key}"):
            self.tell_user(f"Observing only; {what}")
            self.log("notice", key, f"Observing only; {what}")


def signed(text: str) -> str:
    return f"mcp-cost: {text}"
