"""A feature that rides on the guard's events, beside the limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Event, Prompt, Spawn, ToolCall
from mcp_cost.core.queue import Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import Window
from mcp_cost.guard.check import Check
from mcp_cost.guard.view import View


class Finding(NamedTuple):
    """One line of `doctor`."""

    name: str
    level: str  # ok, warning, or failure when enforcement is not working
    text: str


class Listener:
    """Override what applies. The `on_` methods hold the store's write lock, so they must be brief.

    Each is called the same way by the relay and by the command hooks.
    """

    def prepare(self, check: Check) -> None:
        """Before any event, with no lock held. Changes to the state are not kept."""

    def on_event(self, check: Check) -> None:
        """Any event, once its spend is booked and before it is judged."""

    def on_prompt(self, check: Check, prompt: Prompt, by_user: bool) -> Stop | None:
        """A prompt that the limits let through."""
        return None

    def room(self, check: Check, estimate: Estimate) -> int | None:
        """Money that it has for this session's requests, those in flight included.

        The gate caps them, or holds them back, so that their bounds fit. If it is too little for
        this request's likely cost, `on_request` must say what happens instead.
        """
        return None

    def on_request(self, check: Check, estimate: Estimate) -> Stop | Wait | None:
        """It may be asked many times before the request goes.

        If a limit refuses the request too, only a `managed` stop is heeded.
        """
        return None

    def on_spawn(self, check: Check, spawn: Spawn) -> None:
        """A subagent is about to start. Refuse with `check.deny`."""

    def on_tool(self, check: Check, call: ToolCall) -> None:
        """A tool is about to run. Refuse with `check.deny`."""

    def watched_calls(self, view: View) -> str:
        """The calls that it must hear of before they run. Asking about every one slows each turn.

        It is a regular expression for `TOOL {input as JSON}`, in Python's and JavaScript's syntax.
        """
        return ""

    def on_notices(self, check: Check) -> None:
        """A prompt or a round of tool results is about to reach the model."""

    def hands_over(self, view: View) -> bool:
        """Whether its `before_fresh_start` would carry the work over."""
        return False

    def before_fresh_start(self, check: Check) -> None:
        """The user chose to go on after a /clear. It may take a second or two."""

    def finish(self, check: Check) -> None:
        """After any event, with no lock held. It may change the answer, but not the state."""

    def on_failure(self, env: Mapping[str, str], event: Event) -> str:
        """The guard could not check this event. A reason, if its tool call must then be denied."""
        return ""

    def explain(self, view: View, stop: Stop) -> str:
        """A sentence to add to a limit's stop message."""
        return ""

    def windows(self, view: View) -> list[Window]:
        """Allowances and budgets that it knows the standing of."""
        return []

    def week_worth(self, view: View) -> int | None:
        """What a subscriber's whole weekly allowance comes to at list prices, if it is known."""
        return None

    def take_shares(self, view: View, shares: dict[str, Any]) -> None:
        """The allowance windows that a status line was given."""

    def describe(self, view: View) -> dict[str, Any]:
        """Fields to add to `status` and `balance`."""
        return {}

    def opening_lines(self, view: View) -> list[str]:
        """For `status`, above the limits."""
        return []

    def status_lines(self, view: View) -> list[str]:
        return []

    def diagnose(self, view: View) -> list[Finding]:
        return []
