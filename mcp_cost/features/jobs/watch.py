"""Watch what a job's command starts, and end it all when something runs unguarded."""

from __future__ import annotations

import glob
import os
import signal
import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import psutil

from mcp_cost import apps, clock, processes
from mcp_cost.apps import App, reading
from mcp_cost.apps.setup import Running
from mcp_cost.apps.source import AppSource
from mcp_cost.core.events import Abilities, SessionEnd
from mcp_cost.core.job import CUT, VARIABLE, Job
from mcp_cost.core.session import Session
from mcp_cost.core.wording import ON_ERROR
from mcp_cost.features.jobs import outcome
from mcp_cost.features.jobs.outcome import JobSummary, Refusal, RunOutcome
from mcp_cost.guard import faults, metering, saving
from mcp_cost.guard.guard import Guard
from mcp_cost.ledger import decisions, guards, scan
from mcp_cost.ledger.db import Db
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices
from mcp_cost.proxy import Proxy, Served

LOOK_EVERY_S = 0.05
LOOKS_PER_SEARCH = 5  # Listing the machine's processes costs far more than a look,
LOOKS_PER_READING = 20  # and so does finding a history's files.
GRACE_S = 2
NOTHING_PROXIED = (
    "No paid request went through the proxy, so the cap held nothing. "
    "Look for a base URL of the job's own."
)
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


class Child:
    """The command. It keeps our input, output and process group, and gets our signals."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        numbers = [getattr(signal, name) for name in _PASSED_ON]
        heeded = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]  # As under nohup.
        early: list[int] = []
        for number in heeded:
            signal.signal(number, lambda number, _: early.append(number))
        # Descriptors stay open for the likes of `--mcp-config <(...)`.
        self.process = subprocess.Popen(command, env=env, close_fds=False)
        for number in heeded:
            signal.signal(number, self._pass_on)
        for number in early:
            self.process.send_signal(number)
        # Popen's own timeout polls, and would notice the end late.
        self._waiter = threading.Thread(target=self.process.wait, daemon=True)
        self._waiter.start()

    def wait(self, seconds: float) -> int | None:
        """Its exit status as a shell would give it, or None while it runs."""
        self._waiter.join(seconds)
        code = self.process.returncode
        return code if code is None or code >= 0 else 128 - code

    def _pass_on(self, number: int, _: object) -> None:
        # The terminal has sent a key's signal to the whole group, and a second Ctrl-C means more.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_the_foreground():
            self.process.send_signal(number)


def _in_the_foreground() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


class Started(NamedTuple):
    """One of the job's processes."""

    app: App | None
    arguments: list[str]
    env: dict[str, str]
    cwd: str
    at_ms: int


class JobWatch:
    def __init__(
        self, job: Job, env: Mapping[str, str], db: Db, prices: Prices, proxy: Proxy | None
    ) -> None:
        self.job, self.env, self.db, self.prices, self.proxy = job, env, db, prices, proxy
        self.apps = apps.having("setup")
        self.listing = apps.having("running")
        self.lists = self._lists_for(env)
        self.known: set[tuple[int, str]] = set()  # Processes by id and name, which `exec` changes.
        self.unlisted: dict[int, Started] = {}  # Of the other apps, until one meets its guard.
        self.seen: dict[str, tuple[App, Running]] = {}  # The job's sessions that an app lists.
        self.judged: set[tuple[int, str]] = set()  # Guarded, or somebody else's.
        self.unguarded: dict[str, str] = {}  # A session, and why.

    def follow(self, child: Child) -> int:
        """Return the command's exit status, once it has ended or been ended."""
        looks = count(1)
        while (code := child.wait(LOOK_EVERY_S)) is None:
            look = next(looks)
            with suppress(sqlite3.Error):  # The guards deal with that, and the summary tells of it.
                if look % LOOKS_PER_SEARCH == 0:
                    self._search()
                    self._close({hold.session for hold in guards.holds(self.db, clock.now_ms())})
                if look % LOOKS_PER_READING == 0:
                    self._read_histories(within_s=1)
                self._look()
            if self.unguarded:
                self._end(child)
        return code

    def summary(self, cap: int, code: int) -> JobSummary:
        served = self.proxy.stop() if self.proxy else Served({}, [])
        fault = None if served else Refusal(ON_ERROR, "The proxy failed, so requests were refused.")
        ended = JobSummary(self.job.id, cap, command_exit=code, stop=fault)
        try:
            runs = self._outcomes(served.sessions if served else {})
            ended = ended._replace(stop=fault or self._unlogged_fault())
        except sqlite3.Error as error:
            return ended._replace(unguarded=f"The ledger cannot tell how the job went ({error}).")
        # Whatever it spent went unseen. A command that failed has said so by itself.
        if self.proxy and not (runs or code or ended.stop):
            ended = ended._replace(unguarded=NOTHING_PROXIED)
        return ended._replace(runs=runs, refused=served.refused if served else ())

    def _outcomes(self, proxied: Mapping[str, list[str] | None]) -> list[RunOutcome]:
        members = self.db.execute("SELECT id FROM sessions WHERE root = ?", (self.job.root,))
        names = dict.fromkeys([*self.seen, *(name for (name,) in members), *proxied])
        self._close(names)
        metering.charge_for_the_dead(self.db, clock.now_ms())
        self._read_histories(within_s=10)
        for session, (app, run) in self.seen.items():
            self._examine(app.name, session, glob.glob(run.transcript))
            if run.busy and run[:2] not in self.judged and not self._state(session):
                self.unguarded.setdefault(session, outcome.no_hooks(app.name))
        found = []
        for session in dict.fromkeys([*names, *self.unguarded]):
            logged = outcome.of_session(self.db, session, self.job.began_ms)
            state, told = self._state(session), proxied.get(session)
            stop = logged.stop or (Refusal(*told) if told else None)
            if not stop and state and "" in state.tally.cuts:  # Some apps end there, with 0.
                stop = Refusal(CUT, "The last answer was cut short, to keep within a limit.")
            unguarded = self.unguarded.get(session, logged.unguarded)
            if state or stop or unguarded:
                found.append(logged._replace(stop=stop, unguarded=unguarded))
        return found

    def _unlogged_fault(self) -> Refusal | None:
        """A guard that cannot run, or cannot reach the ledger, leaves only a note."""
        now_ms = clock.now_ms()
        ago_ms, text = faults.recent(Paths(self.env), now_ms) or (now_ms, "")
        if now_ms - ago_ms < self.job.began_ms:
            return None
        logged = (e for e in decisions.recent(self.db, decisions.MOST_KEPT) if text[:80] in e.text)
        if any(entry.at_ms >= self.job.began_ms for entry in logged):
            return None
        return Refusal(ON_ERROR, f"The guard failed during the job. {text}")

    def _search(self) -> None:
        known, self.known = self.known, set()
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self.known.add(key := (process.pid, process.name()))
                if key not in known:
                    one = self._described(process)
                    # An SDK program often gives each conversation a config folder of its own.
                    self.lists |= self._lists_for(one.env) if one.env else set()
                    if one.app and one.app not in self.listing:
                        self.unlisted[process.pid] = one

    def _lists_for(self, env: Mapping[str, str]) -> set[tuple[App, str]]:
        return {(app, app.running().folder(env)) for app in self.listing}

    def _described(self, process: psutil.Process) -> Started:
        words = process.cmdline()
        # The program itself, or the script that an interpreter was given.
        programs = [word for word in words if not word.startswith("-")][:2]
        app = next((app for app in self.apps if any(map(app.is_program, programs))), None)
        at_ms = max(self.job.began_ms, int(process.create_time() * 1000) - 1000)
        return Started(app, words[1:], process.environ(), process.cwd(), at_ms)

    def _look(self) -> None:
        """At the apps that list their running sessions."""
        for app, folder in self.lists:
            for run in app.running().sessions(folder):
                if run.started_ms >= self.job.began_ms and run[:2] not in self.judged:
                    self._judge(app, run)

    def _judge(self, app: App, run: Running) -> None:
        if not self._is_ours(run.pid):
            self.judged.add(run[:2])
            return
        is_new = run.session not in self.seen
        self.seen[run.session] = (app, run)
        if is_new and (why := self._way_round_the_proxy(app, run.pid)):
            self.unguarded[run.session] = why
        elif state := self._guard_in(run.pid):
            self.judged.add(run[:2])
            if state.root != self.job.root and not state.nested:
                text = f"{app.title} ran outside the job's cap, as {VARIABLE} did not reach it."
                self.unguarded[run.session] = text
        elif self.proxy and (state := self._state(run.session)) and state.seen_ms >= run.started_ms:
            self.judged.add(run[:2])
        elif run.busy and psutil.pid_exists(run.pid) and not self.proxy:
            self.unguarded[run.session] = outcome.no_hooks(app.name)
        else:  # It is still starting, or is too old a version to say that it is busy.
            self._examine(app.name, run.session, glob.glob(run.transcript))

    def _way_round_the_proxy(self, app: App, pid: int) -> str:
        with suppress(psutil.Error):
            if self.proxy and (one := self._described(psutil.Process(pid))).env:
                return app.running().way_round(one.arguments, one.env, one.cwd, self.proxy.url)
        return ""

    def _read_histories(self, within_s: float) -> None:
        """An app that lists no sessions, and has met no guard, is judged by what it has written."""
        deadline = time.monotonic() + within_s
        for pid, one in list(self.unlisted.items()):
            history = one.app and reading.history_of(one.app.name, one.env)
            if not history or self._is_guarded(pid):
                del self.unlisted[pid]
                continue
            has_gone = not psutil.pid_exists(pid)
            stamps = ((path, history.stamp(path)) for path in history.files())
            changed = [path for path, stamp in stamps if stamp and stamp.changed_ms >= one.at_ms]
            unread, now_ms = scan.unread(self.db, history, changed), clock.now_ms()
            if (
                scan.read(self.db, self.prices, history, unread, now_ms, deadline=deadline)
                and has_gone
            ):
                del self.unlisted[pid]
            # One that began earlier, or elsewhere, is somebody else's.
            for (session,) in self.db.execute(
                """SELECT session FROM charges WHERE at_ms >= ?1 AND app = ?2 AND project = ?3
                AND session NOT IN (SELECT session FROM guards)
                AND session NOT IN (SELECT session FROM agent_sums WHERE first_ms < ?1)""",
                (one.at_ms, history.app, one.cwd),
            ):
                self.unguarded.setdefault(session, outcome.no_hooks(history.app))

    def _is_guarded(self, pid: int) -> bool:
        """An app may start itself again, and run its hooks from there."""
        with suppress(psutil.Error):
            below = psutil.Process(pid).children(recursive=True)
            return any(map(self._guard_in, (pid, *(process.pid for process in below))))
        return False

    def _close(self, sessions: Iterable[str]) -> None:
        """End those of the job's sessions whose process has gone, and so settle what they held."""
        for session in sessions:
            state = self._state(session)
            ours = state and (state.root == self.job.root or session in self.seen)
            if state and ours and state.seen_ms >= self.job.began_ms and _has_just_gone(state):
                # First, while it still shows whether its guard was there to the end.
                self._examine(state.app, session, [state.transcript])
                source = AppSource(state.app, state.way, Abilities(), os.getpid(), scans=False)
                guard = Guard(self.env, source)
                guard.handle(SessionEnd(session=session, project=state.project), clock.now_ms())
                guard.close()

    def _examine(self, app: str, session: str, transcripts: Iterable[str]) -> None:
        history = reading.history_of(app, self.env)
        for transcript in transcripts:
            reading.read_session(self.db, self.prices, history, session, transcript, clock.now_ms())
        if why := outcome.of_session(self.db, session, self.job.began_ms).unguarded:
            self.unguarded.setdefault(session, why)

    def _state(self, session: str) -> Session | None:
        return saving.loads(guards.state(self.db, session))

    def _guard_in(self, pid: int) -> Session | None:
        """By process: a resumed session has a state from before, and a cleared one a new id."""
        process = next(iter(processes.lineage(pid)), "")
        return saving.loads(guards.state_in_process(self.db, process)) if process else None

    def _is_ours(self, pid: int) -> bool:
        """An orphan is known by its environment, and one that was given none by its parents."""
        try:
            process = psutil.Process(pid)
            ancestors = [parent.pid for parent in process.parents()]
            return os.getpid() in ancestors or process.environ().get(VARIABLE) == self.job.id
        except psutil.Error:
            return False

    def _end(self, child: Child) -> None:
        """Everything, since a script would only start its next run in the same way."""
        spared = self.proxy.process.pid if self.proxy else None  # It has yet to settle.
        doomed = [p for p in psutil.process_iter() if p.pid != spared and self._is_ours(p.pid)]
        for process in doomed:
            with suppress(psutil.Error):
                process.terminate()
        if child.wait(GRACE_S) is None:
            child.process.kill()
        for process in psutil.wait_procs(doomed, GRACE_S)[1]:
            with suppress(psutil.Error):
                process.kill()


def _has_just_gone(state: Session) -> bool:
    return not state.ended and not processes.is_running(state.process)
