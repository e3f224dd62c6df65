"""Watch the sessions that a command starts, and end it when one of them runs unguarded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count

import psutil

from mcp_cost import clock, processes
from mcp_cost.apps import reading
from mcp_cost.apps.claude_code import running, ways
from mcp_cost.apps.claude_code.history.transcripts import Transcripts
from mcp_cost.apps.claude_code.running import Running
from mcp_cost.config import layers
from mcp_cost.core.events import SessionEnd
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.core.session import Session
from mcp_cost.features.jobs import outcome, queries
from mcp_cost.features.jobs.child import Child
from mcp_cost.features.jobs.outcome import Outcome
from mcp_cost.guard import listeners, saving
from mcp_cost.guard.guard import Guard
from mcp_cost.ledger import guards
from mcp_cost.ledger.db import Db
from mcp_cost.paths import Paths
from mcp_cost.providers.prices import Prices

LOOK_EVERY_S = 0.05
LOOKS_PER_SEARCH = 5  # Listing the machine's processes costs far more than a look.
GRACE_S = 2
OUTSIDE = f"Claude Code ran outside the job's cap, because {VARIABLE} did not reach it."


class Watch:
    def __init__(self, job: Job, env: Mapping[str, str], db: Db, prices: Prices) -> None:
        self.job, self.db, self.prices = job, db, prices
        self.guard = Guard(env, ways.hooks(env, os.getpid(), scans=False))
        listeners.active(layers.load(self.guard.paths, env), env)  # Loaded now, not after the job.
        self.config_dirs = {self.guard.paths.claude_dir}
        self.seen: dict[str, Running] = {}  # The job's sessions.
        self.judged: set[tuple[int, str]] = set()  # Guarded, or somebody else's.
        self.unguarded: dict[str, str] = {}  # A session, and why.

    def follow(self, child: Child) -> int:
        """Return the command's exit status, once it has ended or been ended."""
        looks = count(1)
        while (code := child.wait(LOOK_EVERY_S)) is None:
            if next(looks) % LOOKS_PER_SEARCH == 0:
                self.config_dirs.update(_config_dirs_in_use())
                self._close({hold.session for hold in guards.holds(self.db, clock.now_ms())})
            self.look()
            if self.unguarded:
                self._end(child)
        return code

    def look(self) -> None:
        for config_dir in self.config_dirs:
            for run in running.sessions(config_dir):
                if run.started_ms >= self.job.began_ms and run[:2] not in self.judged:
                    self._judge(run)

    def outcomes(self) -> list[Outcome]:
        sessions = dict.fromkeys([*self.seen, *queries.members(self.db, self.job.root)])
        self._close(sessions)
        for run in self.seen.values():
            self._examine(run.session, run.transcripts())
        found = [outcome.of_session(self.db, session, self.job.began_ms) for session in sessions]
        return [o._replace(unguarded=self.unguarded.get(o.session, o.unguarded)) for o in found]

    def _close(self, sessions: Iterable[str]) -> None:
        """End those of the job's sessions whose process has gone, and so free what they held."""
        for session in sessions:
            state = saving.loads(guards.state(self.db, session))
            ours = state and (state.root == self.job.root or session in self.seen)
            if state and ours and state.seen_ms >= self.job.began_ms and _has_just_gone(state):
                # First, while it still shows whether its guard was there to the end.
                self._examine(session, [state.transcript])
                end = SessionEnd(session=session, project=state.project)
                self.guard.handle(end, clock.now_ms())

    def _examine(self, session: str, files: Iterable[str]) -> None:
        for file in files:
            reading.read_session(
                self.db, self.prices, Transcripts({}), session, file, clock.now_ms()
            )
        if why := outcome.of_session(self.db, session, self.job.began_ms).unguarded:
            self.unguarded.setdefault(session, why)

    def _judge(self, run: Running) -> None:
        if not self._is_ours(run.pid):
            self.judged.add(run[:2])
            return
        self.seen[run.session] = run
        if state := self._guard_of(run):
            self.judged.add(run[:2])
            if state.root != self.job.root and not state.nested:
                self.unguarded[run.session] = OUTSIDE
        elif run.busy and psutil.pid_exists(run.pid):
            self.unguarded[run.session] = outcome.NO_HOOKS
        else:  # It is still starting, or is too old a Claude Code to say that it is busy.
            self._examine(run.session, run.transcripts())

    def _guard_of(self, run: Running) -> Session | None:
        """By process: a resumed session has a state from before, and /clear changes its id."""
        process = next(iter(processes.lineage(run.pid)), "")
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
        doomed = [process for process in psutil.process_iter() if self._is_ours(process.pid)]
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


def _config_dirs_in_use() -> Iterator[str]:
    """An SDK program often gives each conversation a config folder of its own."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            yield Paths(process.environ()).claude_dir
