"""The guard: one event in, one answer out. The relay's worker and the command hooks both use it."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Protocol

from mcp_cost import files, processes
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings, is_secret
from mcp_cost.core import binding, events, payers, wording
from mcp_cost.core.events import Abilities, Event
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.guard import between, faults, handlers, listeners, metering, saving, starting
from mcp_cost.guard.check import Answer, Check, View, heed_resume
from mcp_cost.ledger import db as store
from mcp_cost.ledger import decisions, guards, sessions
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices


class Source(Protocol):
    """Where a guard's events come from."""

    app: str
    way: str
    can: Abilities
    pid: int  # The process whose session it is.

    def catch_up(self, check: Check, *, attaching: bool, on_disk: bool) -> None:
        """Book what the app's history holds, before the lock is taken."""

    def finish(self, check: Check) -> None:
        """After an event at which nobody is waiting."""

    def price_version(self, paths: Paths) -> str: ...

    def prices(self, paths: Paths, settings: Settings, *, trusted: bool) -> Prices: ...


class Guard:
    def __init__(self, env: Mapping[str, str], source: Source) -> None:
        self.env, self.source, self.can = env, source, source.can
        self.paths = Paths(env)
        self.storage = faults.Storage(self.paths.ledger, faults.temporary_folder(env))
        self.saved: str | None = None  # The state after the last event, if the app remembers it.
        self.state: Session | None = None
        self._last: Event | None = None
        self._attached: tuple[Db, str] | None = None
        self._files: dict[str, list[str]] = {}  # Where each project's settings may be.
        self._loaded: tuple[object, Settings] | None = None
        self._followed: object = None
        self._prices: tuple[object, Prices] | None = None

    def handle(self, event: Event, now_ms: int) -> Answer:
        """The error boundary: whatever fails, the user is told and `on_error` decides."""
        self._last = event
        for attempt in count():
            try:
                check = self._decide(event, now_ms)
            except Exception as error:  # noqa: BLE001
                # Any exception may come from an edited ledger, so the last try does without it.
                self._forget()
                why = type(error).__name__
                if self.storage.is_blank and attempt:
                    break
                self.storage.recover(error, now_ms, may_set_aside=not attempt)
            else:
                return self._finish(check)
        self.storage.try_again()  # The fault was not the file's.
        return self.failure(event, f"{why} in the guard", now_ms)

    def failure(self, event: Event, why: str, now_ms: int) -> Answer:
        answer, text = Answer(), f"The guard failed ({why}), so this was not checked."
        choice, can = self.on_error(event, now_ms), self.can
        if choice == binding.ASK and can.attended and can.asks:
            answer.fault = text
        elif choice == binding.BLOCK or (choice == binding.ASK and not self._was_agreed(event)):
            blocked = wording.blocked(text, choice, _unable_to_wait(can))
            if isinstance(event, (events.ToolCall, events.Spawn)) and choice == binding.BLOCK:
                answer.deny = answer.refuse = blocked
            elif events.leads_to_spend(event):
                answer.refuse = blocked
        answer.for_user.append(text)
        for reason in listeners.offered("unchecked", self._session(event).settings, self.env):
            if denial := reason(self.env, event):
                answer.deny = answer.deny or f"{text} {denial}"
        faults.note(self.paths, text)
        kind, key = ("stop", wording.ON_ERROR) if answer.refuse else ("error", "failure")
        with suppress(sqlite3.Error, OSError, UserError):  # The user is told all the same.
            entry = decisions.LogEntry(now_ms, event.session, kind, "guard", key, text)
            decisions.record(self.storage.get(now_ms), entry)
        return answer.spelled_out(self.env)

    def close(self) -> None:
        """In the thick of a step the next hook follows at once, so the log is left to it."""
        if isinstance(
            self._last, (events.ToolCall, events.ToolResults, events.Request, events.Response)
        ):
            self.storage.leave()
        else:
            self.storage.close()

    def on_error(self, event: Event, now_ms: int) -> str:
        return binding.on_error(self._session(event), now_ms)

    def _session(self, event: Event) -> Session:
        """As well as it can be known with no ledger."""
        state = self.state or saving.loads(self.saved)
        return state or Session(event.session, self._load(event.project))

    def _was_agreed(self, event: Event) -> bool:
        return self.can.attended and faults.was_agreed(faults.temporary_folder(self.env), event)

    def _forget(self) -> None:
        """Drop whatever a failed attempt half changed. The saved state is from before it."""
        self.state = self._attached = self._followed = None

    def _decide(self, event: Event, now_ms: int) -> Check:
        """Safe to repeat after a failure, as nothing counts until its transaction ends."""
        db, remembers = self.storage.get(now_ms), self.can.remembers
        check, is_new = self._open(db, event, now_ms)
        attaching = self._attached != (db, event.session) if remembers else is_new
        self.source.catch_up(check, attaching=attaching, on_disk=not self.storage.is_blank)
        listeners.ask(check, lambda listener: listener.prepare(check))
        with Transaction(db):
            if not remembers:  # Another hook may have changed it since.
                earlier = check
                check, is_new = self._open(db, event, now_ms)
                check.answer, check.faults = earlier.answer, earlier.faults
            if attaching:
                self._attach(check, is_new)
            self._follow_files(check)
            self._find_faults(check)
            _judge(check)
            self._tell_of_faults(check)
            state = check.state
            published = saving.dumps(state)
            guards.publish(db, state.slot, now_ms, state.process, published)
        if attaching:
            self.storage.forget_copy()
        if remembers:
            has_secrets = any(map(is_secret, state.settings.values))
            self.saved = saving.dumps(state, secrets=True) if has_secrets else published
            self.state, self._attached = state, (db, state.session)
        return check

    def _finish(self, check: Check) -> Answer:
        """The event has been counted, so a failure here must not send it round again."""
        try:
            if not self.storage.trouble and check.at(events.SessionStart, events.TurnEnd):
                self.source.finish(check)
            if check.afterwards:
                check.afterwards()
            listeners.ask(check, lambda listener: listener.finish(check))
        except Exception as error:  # noqa: BLE001
            self.storage.recover(error, check.now_ms, may_set_aside=True)
            check.tell_user(f"The guard failed ({type(error).__name__}) after checking the limits.")
        return check.answer.spelled_out(self.env)

    def _open(self, db: Db, event: Event, now_ms: int) -> tuple[Check, bool]:
        source = event.source if isinstance(event, events.SessionStart) else None
        if self.can.remembers:
            state = self.state or saving.loads(self.saved)
        elif source in (None, "compact"):
            saved = guards.state(db, starting.side_slot(event.session, self.source.pid))
            state = saving.loads(saved or guards.state(db, event.session))
        else:
            state = None
        is_new = state is None or state.session != event.session
        if state is None or is_new:
            loaded, lineage = self._load(event.project), processes.lineage(self.source.pid)
            state = starting.begin(db, self.env, event.session, loaded, lineage, state, now_ms)
            if self.can.login:  # Else it is taken to be the last session's, until a response tells.
                state.conversation.bill_to(subscriber=self.can.login == payers.PLAN)
            state.project, state.price_file = event.project, self.source.price_version(self.paths)
        state.seen_ms, state.ended = now_ms, isinstance(event, events.SessionEnd)
        if not (state.ended and state.way):  # The last event is always a command hook's.
            state.app, state.way, state.can = self.source.app, self.source.way, self.can
        state.transcript = event.transcript or state.transcript
        state.forked_ms = now_ms if source == "fork" else state.forked_ms
        view = View(db, self.paths, self.env, self._priced(state), state, now_ms)
        return Check(view, event), is_new

    def _attach(self, check: Check, is_new: bool) -> None:
        """Make a store that has not seen this session, or has lost it, whole again."""
        db, state = check.db, check.state
        sessions.note_project(db, state.session, state.project, check.now_ms)
        if not state.step.step_ms:
            state.step.date(sessions.last_prompt(db, state.session))
        if state.root != state.session:
            sessions.note_root(db, state.session, state.root)
        metering.record_run(check, reconciled=not self.storage.is_blank)
        metering.charge_for_the_dead(db, check.now_ms)
        guards.prune(db, check.now_ms)
        state.blind = self.storage.is_blank and (is_new or state.blind)
        if is_new and not state.nested:
            starting.announce_loosening(check)
        aside = [] if self.storage.trouble else store.kept_aside(self.paths.ledger)
        if aside and store.get_meta(db, "announced_aside") != aside[-1]:
            store.set_meta(db, "announced_aside", aside[-1])
            text = f"The ledger was damaged. It is kept as {aside[-1]}, and is being rebuilt."
            check.tell_user(text)
            check.log("error", "store", text)

    def _find_faults(self, check: Check) -> None:
        state, storage = check.state, self.storage
        if state.guessed and (doubts := self._load(state.project).doubts):
            check.fault("config", doubts[0])
        if not storage.trouble:
            return
        text = f"The ledger cannot be used ({storage.trouble})"
        if not state.blind:
            text += ". Limits hold by what was last known to be spent."
            check.fault("ledger", text, limits_known=True)
            return
        check.fault("ledger", f"{text}, so other sessions' spend is not known.")
        if not self.can.remembers:  # Nor can a question be kept open from one hook to the next.
            state.can = _unable_to_wait(self.can)
            state.queue.agreed += ["ledger"] * self._was_agreed(check.event)

    def _tell_of_faults(self, check: Check) -> None:
        for fault in check.faults:
            is_said = fault.text in (check.answer.refuse or "") or check.answer.question
            if check.mode != "off" and check.first_time(f"fault:{fault.key}"):
                check.log("error", fault.key, fault.text)
                faults.note(self.paths, fault.text)
                if not is_said:
                    check.tell_user(fault.text)

    def _load(self, project: str) -> Settings:
        if project not in self._files:
            self._files[project] = layers.files(self.paths, project)
        version = (project, list(map(files.stamp, self._files[project])))
        if self._loaded is None or self._loaded[0] != version:
            self._loaded = (version, layers.load(self.paths, self.env, project))
        return self._loaded[1]

    def _follow_files(self, check: Check) -> None:
        loaded = self._load(check.state.project)
        if self._followed != (check.state.session, loaded):
            starting.follow_files(check, loaded)
            self._followed = (check.state.session, loaded) if self.can.remembers else None

    def _priced(self, state: Session) -> Prices:
        """A table that changed since the session began could be forged, so it is passed over."""
        overrides = state.settings["prices"]
        if self._prices is None or self._prices[0] != overrides:
            trusted = state.price_file == self.source.price_version(self.paths)
            self._prices = (
                overrides,
                self.source.prices(self.paths, state.settings, trusted=trusted),
            )
        return self._prices[1]


def _judge(check: Check) -> None:
    state, event = check.state, check.event
    heed_resume(check.db, state)
    metering.take_in(check)
    state.step.hear_from(check.agent, check.now_ms)
    listeners.ask(check, lambda listener: listener.on_event(check))
    if handler := (handlers.HANDLERS if state.can.gates else between.HANDLERS).get(type(event)):
        handler(check, event)
    if check.answer.is_final:
        state.queue.leave(event.ticket)
    check.deliver_notes()


def _unable_to_wait(can: Abilities) -> Abilities:
    return Abilities(**{**vars(can), "holds": False})
