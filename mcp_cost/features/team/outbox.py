"""Send what the outbox holds, so that each charge counts exactly once.

A job only moves forward, and each move is saved before the request that follows it:

    lease     asks for a slice; its answer waits for the session's guard
    call      the hold for a tool call; it waits until the call has ended
    abandon   either of them, no longer wanted, whose answer was lost: ask again, then release
    release   gives a hold back
    commit    charges against a hold; becomes a record if the hold is gone
    record    charges, and ends no hold

Sending a job twice is harmless, since the server knows a key that it has seen.
"""

from __future__ import annotations

from collections.abc import Callable

from mcp_cost.features.team import link, slices
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import (
    EXCEEDED,
    GONE,
    GRANTED,
    UNREACHABLE,
    Backend,
    Outcome,
    Spend,
    applying,
)
from mcp_cost.features.team.queries import Job
from mcp_cost.ledger.db import Db, Transaction

LEASE, CALL, ABANDON = "lease", "call", "abandon"
RELEASE, COMMIT, RECORD = "release", "commit", "record"


def answer_of(job: Job) -> Outcome | None:
    return Outcome(**job.answer) if job.answer else None


def abandon(db: Db, job: Job) -> None:
    """Give back whatever a lease or call holds, or may hold."""
    answer = answer_of(job)
    if answer and answer.status == GRANTED:
        rows.update(db, Job(*job[:3], RELEASE, {"hold": answer.hold}))
    elif answer or "amount" not in job.body:
        rows.remove(db, job)
    else:
        rows.update(db, job._replace(kind=ABANDON, due_ms=0))


def unsent(db: Db, route: str) -> list[Job]:
    """The charges that the server has not confirmed."""
    return [job for job in rows.jobs(db, route) if job.kind in (COMMIT, RECORD)]


def unsent_amount(db: Db, route: str) -> int:
    return sum(job.body["spend"]["amount"] for job in unsent(db, route))


def has_unsettled(db: Db, route: str) -> bool:
    return any(job.kind != CALL and not job.answer for job in rows.jobs(db, route))


class Sender:
    def __init__(self, db: Db, route: str, backend: Backend, now: Callable[[], int]) -> None:
        self.db, self.route, self.backend, self.now = db, route, backend, now

    def drain(self, session: str | None = None, go_on: Callable[[], bool] = lambda: True) -> bool:
        """Send in order. Return False if the server could not be reached."""
        while go_on() and (job := rows.next_to_send(self.db, self.route, session)):
            if not self.send(job):
                rows.postpone(self.db, self.route, link.load(self.db, self.route).retry_ms)
                return False
        return True

    def send(self, job: Job) -> bool:
        """One step of one job."""
        if job.kind in (RELEASE, COMMIT, RECORD):
            return self._settle(job)
        return self._reserve(job) if "amount" in job.body else self._size(job)

    def read_balance(self) -> Outcome:
        outcome = self.backend.balance()
        link.note(self.db, self.route, outcome, self.now())
        return outcome

    def _size(self, job: Job) -> bool:
        seen = self.read_balance()
        if seen.status == UNREACHABLE:
            return False
        # A budget that is frozen is asked all the same, so that its refusal is heard.
        limits = () if seen.code else applying(seen.balances or (), job.body.get("repository", ""))
        size = slices.size(job.body, limits)
        with Transaction(self.db):
            if rows.job(self.db, *job[:2]) != job:
                return True
            if isinstance(size, Outcome):
                rows.update(self.db, _answered(job, size, None))
            else:
                rows.update(self.db, job._replace(body={**job.body, "amount": size}))
        return True

    def _reserve(self, job: Job) -> bool:
        body, amount = job.body, job.body["amount"]
        about = body.get("tool", ""), body.get("repository", "")
        outcome = self.backend.reserve(f"{job.key}.{amount}", amount, body["ttl_ms"], *about)
        with Transaction(self.db):
            link.note(self.db, self.route, outcome, self.now())
            if outcome.status == UNREACHABLE:
                return False
            if outcome.hold and outcome.status != GRANTED:
                stray = Job(self.route, f"{job.key}.stray", job.session, RELEASE, {})
                rows.add(self.db, stray._replace(body={"hold": outcome.hold}))
            current = rows.job(self.db, *job[:2])  # Its session may have moved on meanwhile.
            if current is None or current.body != body or current.answer:
                return True
            answered = _answered(current, outcome, None)
            if current.kind == ABANDON:
                abandon(self.db, answered)
            elif outcome.code == EXCEEDED and job.kind == LEASE and amount != body.get("refused"):
                # Another member may have been quicker, so it is sized again.
                body = {**body, "refused": amount}
                del body["amount"]
                rows.update(self.db, current._replace(body=body))
            else:
                rows.update(self.db, answered)
        return True

    def _settle(self, job: Job) -> bool:
        key, hold = f"{job.key}.{job.kind}", job.body.get("hold", "")
        spend = Spend(**job.body.get("spend", {"amount": 0}))
        if job.kind == RELEASE:
            outcome = self.backend.release(key, hold)
        elif job.kind == COMMIT:
            outcome = self.backend.commit(key, hold, spend)
        else:
            outcome = self.backend.record(key, spend, hold)
        now_ms = self.now()
        with Transaction(self.db):
            current = rows.job(self.db, *job[:2])
            ours = current is not None and current.kind == job.kind
            short = max(0, spend.amount - outcome.amount) if outcome.status == GRANTED else 0
            undercharged = link.load(self.db, self.route).undercharged + short * ours
            link.note(self.db, self.route, outcome, now_ms, undercharged=undercharged)
            if outcome.status == UNREACHABLE or not ours:
                return outcome.status != UNREACHABLE
            if outcome.status == GRANTED or job.kind == RELEASE:  # A hold expires by itself.
                rows.remove(self.db, job)
            elif outcome.code == GONE and job.kind == COMMIT:
                rows.update(self.db, job._replace(kind=RECORD))
            else:
                rows.update(self.db, _answered(job, outcome, now_ms + rows.LONGEST_WAIT_MS))
        return True


def _answered(job: Job, outcome: Outcome, due_ms: int | None) -> Job:
    return job._replace(answer=outcome._replace(balances=None)._asdict(), due_ms=due_ms)
