"""One session's dealings with one team budget: the slices it has leased and the spend it owes.

The guard draws on the slices with no network. Whatever must be said to the server goes into the
outbox in the transaction that saves the account, so the two always agree.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.features.team import outbox
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import EXCEEDED, GRANTED, Spend
from mcp_cost.features.team.queries import Job
from mcp_cost.money import USD
from mcp_cost.store.db import Db
from mcp_cost.text import printable

TTL_MS = 30 * MINUTE_MS
RENEW_AFTER_MS = 10 * MINUTE_MS  # So that a freeze is heard of, and spend is seen, by then.
SLICE = 2 * USD
SLICE_REQUESTS = 10  # A slice is larger where requests are dear.
AHEAD_REQUESTS = 3
OPENING = USD // 5  # Stands in for a request that there is no estimate for.
_MARGIN_MS = MINUTE_MS
_REFUSAL_STANDS_MS = HOUR_MS  # Unless the server says otherwise: an outage does not undo a no.


class Account:
    """Every field but `db` is plain JSON. The relay pins a copy; the higher version counts."""

    def __init__(self, db: Db, route: str, session: str, now_ms: int, name: str) -> None:
        self.db = db
        self.route, self.session = route, session
        self.id, self.version = name, 0
        self.project = self.process = self.transcript = ""
        self.repository: str | None = None  # Until it has been looked up.
        self.branch = ""
        self.shared = False  # Whether a second process has drawn on it.
        self.since_ms = self.saved_ms = now_ms
        self.until_ms = 0  # Set when it is closed.
        self.counted: dict[str, int] = {}  # All its spend, by model.
        self.owed: dict[str, int] = {}  # The part that is not in the outbox yet.
        self.slices: list[dict[str, Any]] = []  # hold, amount, asked_ms, expires_ms; oldest first.
        self.asked = ""  # The key of the lease that is not answered yet.
        self.refusal: dict[str, Any] | None = None  # key, code, why, at_ms
        self.posted: list[list[Any]] = []  # Key, kind and body of jobs still in the outbox.

    @classmethod
    def load(
        cls, db: Db, route: str, session: str, pinned: Mapping[str, Any] | None = None
    ) -> Account | None:
        try:
            saved = json.loads(rows.account(db, route, session) or "")
            newer = saved["version"] > (pinned["version"] if pinned else 0)
        except (ValueError, TypeError, LookupError):
            saved, newer = None, False
        if not newer and pinned and saved != pinned:
            # The store was deleted or edited. What was sent already is harmless to repeat.
            saved = json.loads(text := json.dumps(pinned))
            for key, kind, body in saved["posted"]:
                rows.add(db, Job(route, key, session, kind, body))
            rows.put_account(db, route, session, text)
        return cls.of(db, saved) if saved else None

    @classmethod
    def of(cls, db: Db, fields: Mapping[str, Any]) -> Account:
        """It shares their lists, so one made of the pin is only for reading."""
        account = cls(db, fields["route"], fields["session"], 0, "")
        vars(account).update(fields)
        return account

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "db"}

    def save(self, now_ms: int, *, swept: bool = False) -> None:
        self.posted = [job for job in self.posted if rows.job(self.db, self.route, job[0])]
        if swept or json.dumps(self.fields()) != rows.account(self.db, self.route, self.session):
            self.version, self.saved_ms = self.version + 1, now_ms
            state = json.dumps(self.fields())
            rows.put_account(self.db, self.route, self.session, state, now_ms if swept else None)

    def count(self, by_model: Mapping[str, int]) -> None:
        """Take in running totals. Only their sum must grow: a cost can move to another model."""
        gap = sum(by_model.values()) - sum(self.counted.values())
        for model in sorted(by_model, reverse=True):  # Unitemised spend has no name: it is last.
            more = min(gap, by_model[model] - self.counted.get(model, 0))
            if more > 0:
                gap -= more
                self.counted[model] = self.counted.get(model, 0) + more
                self.owed[model] = self.owed.get(model, 0) + more

    def room(self, now_ms: int) -> int:
        usable = sum(piece["amount"] for piece in self.slices if not _expired(piece, now_ms))
        return int(usable - sum(self.owed.values()))

    def refused(self, now_ms: int, within_ms: int = _REFUSAL_STANDS_MS) -> dict[str, Any] | None:
        recent = self.refusal and abs(now_ms - self.refusal["at_ms"]) < within_ms
        return self.refusal if recent else None

    def collect(self, now_ms: int) -> None:
        """Take in the answer to the last request for a slice, and end the slices that are old."""
        job = rows.job(self.db, self.route, self.asked) if self.asked else None
        answer = outbox.answer_of(job) if job else None
        if job and answer:
            rows.remove(self.db, job)
            self.refusal, asked_ms = None, job.body["asked_ms"]
            if answer.status == GRANTED:
                ttl_ms = TTL_MS if answer.ttl_ms is None else min(TTL_MS, answer.ttl_ms)
                amount = min(answer.amount, job.body["most"])
                usable_ms = max(ttl_ms - _MARGIN_MS, ttl_ms // 2)
                piece = {"hold": answer.hold, "amount": amount, "asked_ms": asked_ms}
                self.slices.append({**piece, "expires_ms": asked_ms + usable_ms})
            else:
                said = {"code": answer.code, "why": answer.why}
                self.refusal = {"key": job.key, **said, "at_ms": now_ms}
                if answer.code != EXCEEDED:
                    self.settle(give_back=True)
        if answer or not job:
            self.asked = ""
        renewed = self.slices and not _old(self.slices[-1], now_ms)
        while self.slices and (_old if renewed else _expired)(self.slices[0], now_ms):
            self._end_slice()

    def renew_ahead(self, need: int, in_flight: int, now_ms: int) -> None:
        """`need` is what one request is expected to cost."""
        if self.asked or self.refused(now_ms, MINUTE_MS):
            return
        last = self.slices[-1] if self.slices else None
        low = max(AHEAD_REQUESTS * need, last["amount"] // 4 if last else 0)
        if last is None or _old(last, now_ms) or self.room(now_ms) - in_flight < low:
            self.ask(need, need, now_ms)

    def ask(self, least: int, need: int, now_ms: int) -> None:
        """Report what is used up first, so that the server judges on the true figure."""
        self._end_used_slices()
        if not self.slices:
            self.settle()
        most = max(SLICE, SLICE_REQUESTS * need, least)
        body: dict[str, Any] = {"least": least, "most": most, "ttl_ms": TTL_MS, "asked_ms": now_ms}
        body["repository"] = self.repository or ""
        self.asked = self._post(outbox.LEASE, os.urandom(6).hex(), body)

    def report(self) -> None:
        """Charge all that is owed, and keep what is left of the slices."""
        self._end_used_slices()
        if self.slices and self.owed:
            piece, owed = self.slices[0], sum(self.owed.values())
            piece["amount"] -= owed
            self._charge(outbox.RECORD, owed, hold=piece["hold"])
        self.settle()

    def settle(self, *, give_back: bool = False) -> None:
        """Charge all that is owed. A slice that was drawn on ends with that."""
        while self.slices and (self.owed or give_back):
            self._end_slice()
        if self.owed:
            self._charge(outbox.RECORD, sum(self.owed.values()))

    def close(self, until_ms: int) -> None:
        if self.asked and (job := rows.job(self.db, self.route, self.asked)):
            outbox.abandon(self.db, job)
        self.settle(give_back=True)
        self.asked, self.until_ms = "", self.until_ms or until_ms

    def _end_used_slices(self) -> None:
        while self.slices and sum(self.owed.values()) >= self.slices[0]["amount"]:
            self._end_slice()

    def _end_slice(self) -> None:
        piece = self.slices.pop(0)
        if self.owed:
            self._charge(outbox.COMMIT, piece["amount"], hold=piece["hold"])
        else:
            self._post(outbox.RELEASE, os.urandom(6).hex(), {"hold": piece["hold"]})

    def _charge(self, kind: str, most: int, **body: str) -> None:
        # Named by where it starts, so that an older copy of the account cannot charge it anew.
        name = f"from{sum(self.counted.values()) - sum(self.owed.values())}"
        models: dict[str, int] = {}
        for model, owed in list(self.owed.items()):
            if part := min(owed, most - sum(models.values())):
                models[printable(model)] = models.get(printable(model), 0) + part
                self.owed[model] -= part
        self.owed = {model: owed for model, owed in self.owed.items() if owed}
        project = printable(os.path.basename(self.project.rstrip("/")))
        spend = Spend(sum(models.values()), "", project, models, self.repository or "", self.branch)
        self._post(kind, name, {**body, "spend": spend._asdict()})

    def _post(self, kind: str, name: str, body: dict[str, Any]) -> str:
        key = f"mc-{self.id}-{name}"
        rows.add(self.db, Job(self.route, key, self.session, kind, body))
        self.posted.append([key, kind, body])
        return key


def _expired(piece: Mapping[str, Any], now_ms: int) -> bool:
    # From before it was asked for, the clock has been set back and tells nothing.
    return not piece["asked_ms"] - _MARGIN_MS <= now_ms < piece["expires_ms"]


def _old(piece: Mapping[str, Any], now_ms: int) -> bool:
    return _expired(piece, now_ms) or now_ms - piece["asked_ms"] >= RENEW_AFTER_MS
