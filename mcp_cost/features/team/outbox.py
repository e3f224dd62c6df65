"""What this machine has to say to a team's server, sent so that each charge counts exactly once.

A job only moves forward, and each move is saved before the request that follows it:

    lease     asks for a slice; its answer waits for the session's guard
    call      the hold for a tool call; it waits until the call has ended
    abandon   either of them, no longer wanted, whose answer was lost: ask again, then release
    release   gives a hold back
    commit    charges against a hold; becomes a record if the hold is gone
    record    charges, and ends no hold
    note      tells of a stop, or of this machine

Sending a job twice is harmless, since the server knows a key that it has seen.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mcp_cost.features.team import known
from mcp_cost.features.team.backend import (
    EXCEEDED,
    GONE,
    GRANTED,
    HELD,
    REFUSED,
    UNREACHABLE,
    Backend,
    Expense,
    ServerAnswer,
    TeamBalance,
    applying,
)
from mcp_cost.features.team.known import LONGEST_WAIT_MS
from mcp_cost.ledger.db import Db, Transaction

LEASE, CALL, ABANDON, NOTE = "lease", "call", "abandon", "note"
RELEASE, COMMIT, RECORD = "release", "commit", "record"
SHARES = 8  # A slice with money to spare is at most this fraction of what the team has free.
_DUE = f"due_ms NOT BETWEEN ?2 + 1 AND ?2 + {LONGEST_WAIT_MS}"
# Before a charge named its app there was only this one.
STORED_APP = "claude-code"


class OutboxJob(NamedTuple):
    """One row of `team_outbox`."""

    budget: str
    key: str
    session: str
    kind: str
    body: dict[str, Any]
    answer: dict[str, Any] | None = None
    due_ms: int | None = 0

    @property
    def outcome(self) -> ServerAnswer | None:
        return ServerAnswer(**self.answer) if self.answer else None

    @property
    def spend(self) -> Expense:
        fields = {"app": STORED_APP, **self.body.get("spend", {"amount": 0})}
        fields.setdefault("lines", fields.pop("models", None))
        return Expense(**fields)

    def answered(self, outcome: ServerAnswer, due_ms: int | None = None) -> OutboxJob:
        return self._replace(
            answer=outcome._replace(balances=None, terms=None)._asdict(), due_ms=due_ms
        )


def add(db: Db, job: OutboxJob) -> None:
    """A job that is there already stays as it is."""
    db.execute("INSERT OR IGNORE INTO team_outbox VALUES (?, ?, ?, ?, ?, ?, ?)", _row(job))


def update(db: Db, job: OutboxJob) -> None:
    db.execute(
        """UPDATE team_outbox SET session = ?3, kind = ?4, body = ?5, answer = ?6, due_ms = ?7
        WHERE route = ?1 AND key = ?2""",
        _row(job),
    )


def remove(db: Db, job: OutboxJob) -> None:
    db.execute("DELETE FROM team_outbox WHERE route = ? AND key = ?", job[:2])


def abandon(db: Db, job: OutboxJob) -> None:
    """Give back whatever a lease or call holds, or may hold."""
    answer = job.outcome
    if answer and answer.status == GRANTED:
        update(db, OutboxJob(*job[:3], RELEASE, {"hold": answer.hold}))
    elif answer or "amount" not in job.body:
        remove(db, job)
    else:
        update(db, job._replace(kind=ABANDON, due_ms=0))


def note(db: Db, budget: str, key: str, *about: object) -> None:
    """In place of any unsent one with that key."""
    remove(db, job := OutboxJob(budget, key, "", NOTE, {"about": about}))
    add(db, job)


def find(db: Db, budget: str, key: str) -> OutboxJob | None:
    return next(iter(_select(db, "route = ? AND key = ?", budget, key)), None)


def jobs(db: Db, budget: str, *kinds: str) -> list[OutboxJob]:
    found = _select(db, "route = ? ORDER BY rowid", budget)
    return [job for job in found if job.kind in kinds or not kinds]


def unsent(db: Db, budget: str) -> list[OutboxJob]:
    """The charges that the server has not confirmed."""
    return jobs(db, budget, COMMIT, RECORD)


def unsent_amount(db: Db, budget: str) -> int:
    return sum(job.spend.amount for job in unsent(db, budget))


def next_to_send(db: Db, budget: str, session: str | None = None) -> OutboxJob | None:
    """The oldest job that waits for an answer. Notes go last, as a stop's alert quotes totals."""
    where = """route = ?1 AND due_ms NOT NULL AND answer IS NULL
        AND (?2 IS NULL OR session = ?2) ORDER BY kind = ?3, rowid LIMIT 1"""
    return next(iter(_select(db, where, budget, session, NOTE)), None)


def any_due(db: Db, budget: str, now_ms: int) -> bool:
    query = f"SELECT 1 FROM team_outbox WHERE route = ?1 AND {_DUE} LIMIT 1"
    return db.execute(query, (budget, now_ms)).fetchone() is not None


def postpone(db: Db, budget: str, until_ms: int) -> None:
    """No unanswered job needs another round until then."""
    db.execute(
        "UPDATE team_outbox SET due_ms = ? WHERE route = ? AND due_ms NOT NULL AND answer IS NULL",
        (until_ms, budget),
    )


def retry_refused(db: Db, budget: str, now_ms: int | None = None) -> None:
    """Put the refused charges back in the queue: all of them, or those that are due."""
    db.execute(
        f"""UPDATE team_outbox SET answer = NULL, due_ms = 0
        WHERE route = ?1 AND due_ms NOT NULL AND answer NOT NULL AND (?2 IS NULL OR {_DUE})""",
        (budget, now_ms),
    )


def _row(job: OutboxJob) -> tuple[object, ...]:
    return (*job[:4], json.dumps(job.body), job.answer and json.dumps(job.answer), job.due_ms)


def _select(db: Db, where: str, *values: object) -> list[OutboxJob]:
    rows = db.execute(f"SELECT * FROM team_outbox WHERE {where}", values)
    return [
        OutboxJob(
            budget, key, session, kind, json.loads(body), answer and json.loads(answer), due_ms
        )
        for budget, key, session, kind, body, answer, due_ms in rows
    ]


class Sender:
    def __init__(self, db: Db, budget: str, backend: Backend, now: Callable[[], int]) -> None:
        self.db, self.budget, self.backend, self.now = db, budget, backend, now

    def drain(self, session: str | None = None, go_on: Callable[[], bool] = lambda: True) -> bool:
        """Send in order. Return False if the server could not be reached."""
        while go_on() and (job := next_to_send(self.db, self.budget, session)):
            if not self.send(job):
                postpone(self.db, self.budget, known.load(self.db, self.budget).retry_ms)
                return False
        return True

    def send(self, job: OutboxJob) -> bool:
        """One step of one job."""
        if job.kind == NOTE:
            return self._note(job)
        if job.kind in (RELEASE, COMMIT, RECORD):
            return self._settle(job)
        return self._reserve(job) if "amount" in job.body else self._size(job)

    def read_balance(self) -> ServerAnswer:
        outcome = self.backend.balance()
        known.hear(self.db, self.budget, outcome, self.now())
        return outcome

    def _note(self, job: OutboxJob) -> bool:
        outcome = self.backend.note(*job.body["about"])
        if outcome.status == UNREACHABLE:
            known.hear(self.db, self.budget, outcome, self.now())
            return False
        remove(self.db, job)
        return True

    def _size(self, job: OutboxJob) -> bool:
        seen = self.read_balance()
        if seen.status == UNREACHABLE:
            return False
        # A budget that is frozen is asked all the same, so that its refusal is heard.
        limits = () if seen.code else applying(seen.balances or (), job.body.get("repository", ""))
        size = slice_size(job.body, limits)
        with Transaction(self.db):
            if find(self.db, *job[:2]) != job:
                return True
            if isinstance(size, ServerAnswer):
                update(self.db, job.answered(size))
            else:
                update(self.db, job._replace(body={**job.body, "amount": size}))
        return True

    def _reserve(self, job: OutboxJob) -> bool:
        db, body, amount = self.db, job.body, job.body["amount"]
        repository, app = body.get("repository", ""), body.get("app", STORED_APP)
        spend, asked_ms = (
            Expense(amount, body.get("tool", ""), "", None, repository, "", app),
            self.now(),
        )
        outcome = self.backend.reserve(f"{job.key}.{amount}", spend, body["ttl_ms"])
        with Transaction(db):
            if outcome.status != UNREACHABLE:
                holds = {**known.load(db, self.budget).holds}
                if outcome.status == GRANTED:
                    ttl_ms = body["ttl_ms"] if outcome.ttl_ms is None else outcome.ttl_ms
                    holds[outcome.hold] = [amount, asked_ms + ttl_ms, repository]
                known.change(db, self.budget, holds=holds, barred=known.lasting_refusal(outcome))
            known.hear(db, self.budget, outcome, self.now())
            if outcome.status == UNREACHABLE:
                return False
            if outcome.hold and outcome.status != GRANTED:
                stray = f"{job.key}.stray"
                add(db, OutboxJob(self.budget, stray, job.session, RELEASE, {"hold": outcome.hold}))
            current = find(db, *job[:2])  # Its session may have moved on meanwhile.
            if current is None or current.body != body or current.answer:
                return True
            if current.kind == ABANDON:
                abandon(db, current.answered(outcome))
            elif outcome.code == EXCEEDED and job.kind == LEASE and amount != body.get("refused"):
                # Another member may have been quicker, so it is sized again.
                body = {**body, "refused": amount}
                del body["amount"]
                update(db, current._replace(body=body))
            else:
                update(db, current.answered(outcome))
        return True

    def _settle(self, job: OutboxJob) -> bool:
        db, key, hold = self.db, f"{job.key}.{job.kind}", job.body.get("hold", "")
        if job.kind == RELEASE:
            outcome = self.backend.release(key, hold)
        elif job.kind == COMMIT:
            outcome = self.backend.commit(key, hold, job.spend)
        else:
            outcome = self.backend.record(key, job.spend, hold)
        with Transaction(db):
            current = find(db, *job[:2])
            is_ours = current is not None and current.kind == job.kind
            if is_ours and outcome.status != UNREACHABLE:
                self._settled(job, outcome)
            known.hear(db, self.budget, outcome, self.now())
        return outcome.status != UNREACHABLE

    def _settled(self, job: OutboxJob, outcome: ServerAnswer) -> None:
        db, before = self.db, known.load(self.db, self.budget)
        amount = job.spend.amount if outcome.status == GRANTED else 0
        holds = {**before.holds}
        if (hold := holds.pop(job.body.get("hold", ""), None)) and job.kind == RECORD:
            holds[job.body["hold"]] = [max(0, hold[0] - amount), *hold[1:]]
        known.change(
            db,
            self.budget,
            holds=holds,
            charged_since=before.charged_since + amount,
            undercharged=before.undercharged + max(0, amount - outcome.amount),
        )
        if outcome.status == GRANTED or job.kind == RELEASE:  # A hold expires by itself.
            remove(db, job)
        elif outcome.code == GONE and job.kind == COMMIT:
            update(db, job._replace(kind=RECORD))
        else:
            update(db, job.answered(outcome, self.now() + LONGEST_WAIT_MS))


def slice_size(lease: Mapping[str, int], balances: Sequence[TeamBalance]) -> int | ServerAnswer:
    """What to reserve, or the answer if it is to reserve nothing: enough to cut no answer.

    A lease gives what the session lacks of each figure of its `Need`, and `most` with the spare.
    `stuck_at` is what the team had unspent throughout a wait that has gone on too long.
    """
    least, most = lease["least"], lease["most"]
    whole = lease.get("whole", least)
    free = min((row.remaining for row in balances), default=SHARES * most)
    at_best = min((row.remaining + row.held for row in balances), default=free)
    is_ample = free >= SHARES * most
    if lease.get("ahead") and not is_ample:
        return ServerAnswer(REFUSED, EXCEEDED, "too little is left")
    # Taking a part could leave two sessions each waiting for the other's.
    worth_a_wait = least <= at_best != lease.get("stuck_at")
    if worth_a_wait and free < min(lease.get("fair", free), at_best):
        return ServerAnswer(REFUSED, HELD, "the rest is held for other sessions", amount=at_best)
    amount = most if is_ample else min(whole, free)
    if amount >= (refused := lease.get("refused", amount + 1)):  # The balances do not tell all.
        amount = whole if whole < refused else refused // 2
    return max(least, amount)
