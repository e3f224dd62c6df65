"""Everything a guard remembers about one session.

With the relay this is the pin: it lives in Claude Code's memory, and the store holds only a copy
for others to read. Every field is plain JSON, and one missing from a saved state takes its
default, so that a state outlives a plugin update.
"""

from __future__ import annotations

import json

from mcp_cost.config.settings import Settings
from mcp_cost.core.decide import Stop
from mcp_cost.hints import Any

RELAY, HOOKS = "relay", "hooks"


class SessionState:
    def __init__(self, session: str, settings: Settings) -> None:
        self.session = session
        self.settings = settings
        self.slot = session  # Its row in the store.
        self.root = session  # Whose budget it spends.
        self.nested = False
        self.project = ""
        self.transcript = ""
        self.process = ""
        self.way = ""  # RELAY or HOOKS; empty if no guard has seen the session.
        self.seen_ms = 0
        self.ended = False
        self.forked_ms = 0  # A fork's older charges are its parent's, read or not.
        self.compacted_ms = 0
        self.subscriber = False
        self.price_file = ""  # Which refreshed price table it began with.
        self.model = ""
        self.context_tokens: int | None = None  # The relay's reading.
        self.context_window: int | None = None

        # What the user allowed on top of the settings.
        self.raised: dict[str, list[int]] = {}  # Key: the raised limit, and when that lapses.
        self.approved: dict[str, int] = {}  # Key: how far dialogs raised its ceiling.
        self.granted: dict[str, int] = {}  # Key: the limit the model asked for.
        self.asked: list[list[Any]] = []  # Key and amount of each open dialog.
        self.paused_ms = 0
        self.paused_until_ms = 0

        # Totals that never go down, whatever happens to the store.
        self.floors: dict[str, list[int]] = {}  # Key: when its period began, and the least spent.
        self.burn: list[list[int]] = []  # Time and cost of this process's recent spend.
        self.agent_spend: dict[str, int] = {}
        self.run: dict[str, int] = {}  # This process's totals; see guard/metering.py.
        self.flights: dict[str, dict[str, Any]] = {}  # Requests admitted and not yet settled.
        self.samples: dict[str, list[list[Any]]] = {}  # Each loop's last requests.

        self.step_ms = 0
        self.spawns = 0
        self.running: dict[str, int] = {}  # Subagents, or spawns about to be one: when to give up.
        self.repeats: dict[str, dict[str, int]] = {}
        self.scheduled: list[str] = []  # Fingerprints of prompts the model scheduled.

        self.stopped: list[Any] | None = None
        self.said: dict[str, int] = {}
        self.for_model: list[str] = []  # Notes waiting for the main loop's next request.
        self.parts: dict[str, dict[str, Any]] = {}  # Each guard part's own memory, by name.

    @property
    def stop(self) -> Stop | None:
        return Stop(tuple(self.stopped[0]), *self.stopped[1:]) if self.stopped else None

    def stance(self, now_ms: int) -> str:
        """`enforce`, `observe`, `off` or `paused`."""
        mode: str = self.settings["mode"]
        return "paused" if mode != "off" and now_ms < self.pause_ends_ms else mode

    @property
    def pause_ends_ms(self) -> int:
        return max(self.paused_until_ms, self.settings.paused_until_ms)

    def dumps(self, *, secrets: bool = False) -> str:
        fields = {**vars(self), "settings": self.settings.to_json(secrets=secrets)}
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str | None) -> SessionState | None:
        """None for a state that is missing, or that was edited into nonsense."""
        try:
            saved = json.loads(text or "")
            state = cls(saved["session"], Settings.from_json(saved.pop("settings")))
        except (ValueError, LookupError, TypeError, AttributeError):
            return None
        vars(state).update(saved)
        return state
