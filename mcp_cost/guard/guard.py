"""The guard: one event in, one answer out. The relay's worker and the command hooks both use it."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping

from mcp_cost import files, processes
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings, is_secret
from mcp_cost.core.session import HOOKS, SessionState
from mcp_cost.errors import UserError
from mcp_cost.fields import text_of
from mcp_cost.guard import dispatch, metering, parts, pinning, reading
from mcp_cost.guard.storage import Storage
from mcp_cost.guard.turn import Answer, Turn
from mcp_cost.hints import Any
from mcp_cost.ledger import scan
from mcp_cost.ledger.view import View
from mcp_cost.meter import transcripts
from mcp_cost.meter.prices import Prices, load_table
from mcp_cost.paths import Paths
from mcp_cost.store import db as store
from mcp_cost.store import decisions, guards, sessions
from mcp_cost.store.db import Db, Transaction

# The relay reports spend as it happens, so it reads the transcript only when the user is not
# waiting. The command hooks have nothing else to go by.
_RELAY_READS = ("Stop", "SessionEnd")
_HOOKS_SKIP = (
    "PreToolUse",
    "PostToolUseFailure",
    "ConfigChange",
    "Elicitation",
    "ElicitationResult",
)


class Guard:
    def __init__(
        self, env: Mapping[str, str], way: str, cli_pid: int, *, scans: bool = True
    ) -> None:
        self.env, self.way, self.cli_pid, self.scans = env, way, cli_pid, scans
        self.paths = Paths(env)
        self.storage = Storage(self.paths.ledger)
        self.pin: str | None = None  # The state after the last event; the relay's alone.
        self.state: SessionState | None = None
        self._attached: tuple[Db, str] | None = None
        self._loaded: tuple[object, Settings] | None = None
        self._followed: object = None
        self._prices: tuple[object, Prices] | None = None

    def handle(self, event: dict[str, Any], now_ms: int) -> Answer:
        """The error boundary: whatever fails, the user is told and `on_error` decides."""
        without_file = False
        for attempt in range(3):
            try:
                return self._handle(event, now_ms)
            except Exception as error:  # noqa: BLE001
                # Any exception may come from an edited store, so the last try does without it.
                self._forget()
                why = type(error).__name__
                if without_file:
                    break
                self.storage.recover(error, now_ms, last_try=attempt > 0)
                without_file = bool(self.storage.trouble)
        self.storage.try_again()  # The fault was not the file's.
        return self.failure(event, f"{why} in the guard", now_ms)

    def failure(self, event: dict[str, Any], why: str, now_ms: int) -> Answer:
        answer, text = Answer(), f"The guard failed ({why}), so this was not checked."
        answer.for_user.append(text)
        if self.on_error(event) == "block":
            answer.block(event, text)
        elif event.get("hook_event_name") == "PreToolUse" and self.env.get("CYCLES_BASE_URL"):
            from mcp_cost.features.team import cycles_settings

            if cycles_settings.opted_in(self.env):
                answer.deny = f"{text} Cycles could not be asked, so the call is denied."
        try:
            entry = (now_ms, text_of(event, "session_id"), "error", "guard", "failure", text)
            decisions.record(self.storage.get(now_ms), decisions.Decision(*entry))
        except (sqlite3.Error, OSError, UserError):
            pass  # The user is told all the same.
        return answer

    def on_error(self, event: dict[str, Any]) -> str:
        state = self.state or SessionState.loads(self.pin)
        settings = state.settings if state else self._load(self._project(event))
        return "allow" if settings["mode"] == "off" else str(settings["on_error"])

    def _forget(self) -> None:
        """Drop whatever a failed attempt half changed. The pin is as it was before the event."""
        self.state = self._attached = self._followed = None

    def _handle(self, event: dict[str, Any], now_ms: int) -> Answer:
        db = self.storage.get(now_ms)
        turn, is_new = self._turn(db, event, now_ms)
        if self.way == HOOKS:
            reading.await_line(event)
        attaching = is_new if self.way == HOOKS else self._attached != (db, turn.state.session)
        reads = turn.name not in _HOOKS_SKIP if self.way == HOOKS else turn.name in _RELAY_READS
        pin_suffices = self.storage.trouble and self.way != HOOKS and turn.state.run
        if (attaching or reads) and turn.state.transcript and not pin_suffices:
            scan.read_files(db, turn.prices, transcripts.of_session(turn.state.transcript), now_ms)
        scanning = self.scans and not self.storage.trouble
        if scanning and turn.name == "SessionStart":
            reading.catch_up_briefly(turn)
        parts.ask(turn, lambda part: part.prepare(turn))

        with Transaction(db):
            if self.way == HOOKS:  # Another hook may have changed it since.
                answer = turn.answer
                turn, is_new = self._turn(db, event, now_ms)
                turn.answer = answer
            if attaching:
                self._attach(turn, is_new)
            self._follow_files(turn)
            dispatch.dispatch(turn)
            self._report_storage(turn)
            state = turn.state
            published = state.dumps()
            guards.publish(db, state.slot, now_ms, state.process, published)
        if self.way != HOOKS:
            has_secrets = any(map(is_secret, state.settings.values))
            self.state, self.pin = state, state.dumps(secrets=True) if has_secrets else published
            self._attached = (db, state.session)
        if scanning and turn.name in ("SessionStart", "Stop"):
            reading.scan_history_soon(turn)
        parts.ask(turn, lambda part: part.finish(turn))
        return turn.answer

    def _turn(self, db: Db, event: dict[str, Any], now_ms: int) -> tuple[Turn, bool]:
        session = text_of(event, "session_id", 200)
        if self.way == HOOKS:
            saved = guards.state(db, pinning.side_slot(session, self.cli_pid))
            state = SessionState.loads(saved or guards.state(db, session))
            resumed = (
                event.get("hook_event_name") == "SessionStart" and event.get("source") != "compact"
            )
            state = None if resumed else state
        else:
            state = self.state or SessionState.loads(self.pin)
        is_new = state is None or state.session != session
        if state is None or is_new:
            project = self._project(event)
            lineage = processes.lineage(self.cli_pid)
            state = pinning.begin(
                db, self.env, session, self._load(project), lineage, state, now_ms
            )
            state.project, state.price_file = project, self._price_file()
        if event.get("hook_event_name") != "SessionEnd" or not state.way:  # Always a hook's.
            state.way = self.way
        state.transcript = text_of(event, "transcript_path") or state.transcript
        view = View(db, self.paths, self.env, self._priced(state), state, now_ms)
        return Turn(view, event), is_new

    def _attach(self, turn: Turn, is_new: bool) -> None:
        """Make a store that has not seen this session, or has lost it, whole again."""
        db, state = turn.db, turn.state
        sessions.note_project(db, state.session, state.project, turn.now_ms)
        state.step_ms = state.step_ms or sessions.last_prompt(db, state.session)
        if state.root != state.session:
            sessions.note_root(db, state.session, state.root)
        metering.record_run(turn, reconciled=not self.storage.trouble)
        guards.prune(db, turn.now_ms)
        if is_new and not state.nested:
            pinning.announce_loosening(turn)
        aside = [] if self.storage.trouble else store.kept_aside(self.paths.ledger)
        if aside and store.get_meta(db, "announced_aside") != aside[-1]:
            store.set_meta(db, "announced_aside", aside[-1])
            text = f"The ledger was damaged. It is kept as {aside[-1]}, and is being rebuilt."
            turn.tell_user(text)
            turn.log("error", "store", text)

    def _report_storage(self, turn: Turn) -> None:
        if self.storage.trouble and turn.stance != "off":
            text = f"The ledger cannot be used ({self.storage.trouble})."
            if turn.first_time("storage"):
                turn.tell_user(
                    f"{text} This session is guarded, but other sessions are not counted."
                )
            if turn.settings["on_error"] == "block":
                turn.answer.block(turn.event, text)

    def _project(self, event: dict[str, Any]) -> str:
        in_env = text_of(dict(self.env), "CLAUDE_PROJECT_DIR") if self.way == HOOKS else ""
        return in_env or text_of(event, "project") or text_of(event, "cwd")

    def _load(self, project: str) -> Settings:
        version = (project, [files.stamp(path) for path in layers.files(self.paths, project)])
        if self._loaded is None or self._loaded[0] != version:
            self._loaded = (version, layers.load(self.paths, self.env, project))
        return self._loaded[1]

    def _follow_files(self, turn: Turn) -> None:
        loaded = self._load(turn.state.project)
        if self._followed != (turn.state.session, loaded):
            pinning.follow_files(turn, loaded)
            self._followed = (turn.state.session, loaded) if self.way != HOOKS else None

    def _price_file(self) -> str:
        return str(files.stamp(self.paths.refreshed_prices))

    def _priced(self, state: SessionState) -> Prices:
        """A table that changed since the session began could be forged, so it is passed over."""
        overrides = state.settings["prices"]
        if self._prices is None or self._prices[0] != overrides:
            unchanged = state.price_file == self._price_file()
            table = load_table(self.paths.refreshed_prices if unchanged else None)
            self._prices = (overrides, Prices(table, overrides))
        return self._prices[1]
