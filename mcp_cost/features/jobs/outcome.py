"""How a run went, and a job of several: what it spent, and whether it was stopped or unguarded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_cost import apps
from mcp_cost.core import binding
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.wording import ON_ERROR
from mcp_cost.guard import saving
from mcp_cost.ledger import decisions, guards, sessions
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars, show_usd
from mcp_cost.text import plural, printable

STOPPED, UNGUARDED = 3, 4
MOST_ROWS = 50
# Every run makes requests in its main loop, and those are never logged late.
MAIN_REQUEST = "kind = 'request' AND part = 0 AND agent = ''"
NOTHING_HELD = (
    "No session of a coding agent was seen, so the cap held nothing. "
    "For a program that calls a provider by itself, add --proxy."
)


class Refusal(NamedTuple):
    limit: str
    text: str

    @property
    def cause(self) -> str:
        """The first sentence. The rest tells a person at work what to type."""
        if self.limit == ON_ERROR:
            return self.text
        return "".join(self.text.replace("\n", " ").partition(". ")[:2]).strip()


class RunOutcome(NamedTuple):
    session: str
    spent: int
    stop: Refusal | None
    unguarded: str | None  # Why, if it was.
    estimated: int = 0  # Of what it spent: for requests that were broken off.

    def to_json(self) -> dict[str, object]:
        return {"session": self.session, "usd": dollars(self.spent), **verdict([self])}


def of_session(db: Db, session: str, since_ms: int) -> RunOutcome:
    """Any stop since then counts, even if the session went on afterwards."""
    logged = [e for e in decisions.recent(db, decisions.MOST_KEPT, session) if e.at_ms >= since_ms]
    stop = next((Refusal(e.key, e.text) for e in logged if e.kind == "stop"), None)
    failure = next((e.text for e in logged if (e.kind, e.key) == ("error", "failure")), None)
    unguarded = _why_unguarded(db, session, since_ms) or failure
    spent, estimated = db.execute(
        """SELECT sum(cost), sum(cost * (kind = 'estimate')) FROM charges
        WHERE session = ? AND at_ms >= ?""",
        (session, since_ms),
    ).fetchone()
    return RunOutcome(session, spent or 0, stop, unguarded, estimated or 0)


def _why_unguarded(db: Db, session: str, since_ms: int) -> str | None:
    state = saving.loads(guards.state(db, session))
    if state is None or state.seen_ms < since_ms:
        return (
            no_hooks(sessions.app(db, session)) if _main_requests(db, session, since_ms) else None
        )
    # A session that is running, or was killed, may have one response that its guard has not seen.
    if _main_requests(db, session, state.seen_ms + 1) > (0 if state.ended else 1):
        return no_hooks(sessions.app(db, session))
    mode = state.settings["mode"]
    if mode == binding.ENFORCE or any(binding.managed_bound(state, key) for key in LIMITS):
        return None
    return f'"mode" was "{mode}", so no limit was enforced.'


def no_hooks(name: str) -> str:
    app = apps.named(name) if name in apps.NAMES else None
    advice = f" Look for {app.without_hooks}." if app and app.without_hooks else ""
    return f"{app.title if app else 'A program'} ran without the guard.{advice}"


def _main_requests(db: Db, session: str, since_ms: int) -> int:
    query = f"SELECT count(*) FROM charges WHERE session = ? AND at_ms >= ? AND {MAIN_REQUEST}"
    return int(db.execute(query, (session, since_ms)).fetchone()[0])


def verdict(outcomes: Sequence[RunOutcome]) -> dict[str, object]:
    """The JSON fields that one run and several have in common."""
    stop = next((outcome.stop for outcome in outcomes if outcome.stop), None)
    unguarded = next((outcome.unguarded for outcome in outcomes if outcome.unguarded), None)
    return {
        "stopped": bool(stop),
        "limit": stop and stop.limit,
        "reason": stop and stop.text,
        "guarded": any(outcome.session for outcome in outcomes) and not unguarded,
        "unguarded_reason": unguarded,
    }


class JobSummary(NamedTuple):
    """A finished job, for a program, for GitHub's job page and for the log."""

    job: str
    cap: int
    runs: Sequence[RunOutcome] = ()
    command_exit: int | None = None  # None if it was not started.
    team_synced: bool | None = None  # None without a team.
    # These two where it was the job as a whole, and no one run of it.
    stop: Refusal | None = None
    unguarded: str | None = None
    refused: Sequence[str] = ()  # What the proxy would not send on.

    @property
    def spent(self) -> int:
        return sum(run.spent for run in self.runs)

    @property
    def estimated(self) -> int:
        return sum(run.estimated for run in self.runs)

    @property
    def exit_code(self) -> int:
        if any(one.unguarded for one in self._judged):
            return UNGUARDED
        return STOPPED if any(one.stop for one in self._judged) else self.command_exit or 0

    @property
    def _judged(self) -> list[RunOutcome]:
        whole = RunOutcome("", 0, self.stop, self.unguarded)
        return [*self.runs, whole] if self.stop or self.unguarded else [*self.runs]

    def to_json(self) -> dict[str, object]:
        return {
            "job": self.job,
            "cap_usd": dollars(self.cap),
            "usd": dollars(self.spent),
            "estimated_usd": dollars(self.estimated),
            **verdict(self._judged),
            "exit_code": self.exit_code,
            "command_exit_code": self.command_exit,
            "team_synced": self.team_synced,
            "runs": [run.to_json() for run in self.runs],
        }

    def to_markdown(self) -> str:
        spent = f"{show_usd(self.spent)} of {show_usd(self.cap)}"
        lines = [f"### mcp-cost: {_literal(spent)}", ""]
        lines += [f"{_literal(warning)}\n" for warning in self.warnings()]
        if self.runs:
            lines += ["| Session | Cost | Result |", "|---|---:|---|"]
        for run in sorted(self.runs, key=lambda run: -run.spent)[:MOST_ROWS]:
            result = "unguarded" if run.unguarded else "stopped" if run.stop else "not stopped"
            cells = (run.session, show_usd(run.spent), result)
            lines.append(f"| {' | '.join(map(_literal, cells))} |")
        if len(self.runs) > MOST_ROWS:
            lines += ["", f"And {plural(len(self.runs) - MOST_ROWS, 'cheaper session')}."]
        return "\n".join(lines) + "\n\n"

    def warnings(self) -> Iterator[str]:
        """Nothing when all went well."""
        yield from self.refused
        if not (self.runs or self.unguarded or self.stop):  # A script may have had nothing to do.
            yield NOTHING_HELD
        if self.estimated:
            yield f"{show_usd(self.estimated)} is an estimate, for answers that told no usage."
        yield from dict.fromkeys(one.unguarded for one in self._judged if one.unguarded)
        if stop := next((one.stop for one in self._judged if one.stop), None):
            yield f"{stop.cause} The job spent {show_usd(self.spent)}."
        if self.team_synced is False:
            yield "Not all of the team's charges were sent. `mcp-cost team sync` tries again."


def _literal(text: str) -> str:
    """Markdown shows any punctuation as it is after a backslash."""
    return re.sub(r"[\\`*_\[\]<>|&$~#@!:]", r"\\\g<0>", printable(text, 600))
