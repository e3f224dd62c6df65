"""One session's dealings with one team budget: the slices it has leased and the spend it owes.

The guard draws on the slices with no network. Whatever must be said to the server goes into the
outbox in the transaction that saves the account, so the two always agree.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from mcp_cost.features.team import outbox, tab
from mcp_cost.features.team.backend import EXCEEDED, GRANTED, HELD, Expense, ServerAnswer
from mcp_cost.features.team.outbox import OutboxJob
from mcp_cost.ledger.db import Db
from mcp_cost.ledger.guards import STATE_KEPT_MS
from mcp_cost.money import USD
from mcp_cost.text import printable

OPENING = USD // 5  # Stands in for a request that there is no estimate for.
SPARE, SPARE_REQUESTS = 2 * USD, 10  # So that most requests need no word with the server.
TTL_MS = 30 * MINUTE_MS
RENEW_AFTER_MS = 10 * MINUTE_MS  # So that a freeze is heard of, and spend is seen, by then.
# How long other sessions' slices are waited for while nothing is spent from them. Their holders
# may be dead, and the server cannot tell. An idle one gives them back sooner.
PATIENCE_MS, IDLE_MS = 5 * MINUTE_MS, 3 * MINUTE_MS
_AHEAD_REQUESTS = 3
_CENT = USD // 100
_MARGIN_MS = MINUTE_MS
_REFUSAL_STANDS_MS = HOUR_MS  # Unless the server says otherwise: an outage does not undo a no.
_PUT = "INSERT OR REPLACE INTO team_accounts VALUES (?, ?, ?, ?)"


class Need(NamedTuple):
    """What the slices must hold for the next request and those in flight. The first three rise."""

    least: int  # Without this it is not sent.
    fair: int  # For the length under which it waits for other requests instead of being capped.
    whole: int  # For every running loop's longest answer.
    in_flight: int
    likely: int  # This request's own cost.

    @property
    def spare(self) -> int:
        return max(SPARE, SPARE_REQUESTS * self.likely)


class TeamAccount:
    """Every field but `db` is plain JSON. A session may keep a copy; the higher version counts."""

    def __init__(self, db: Db, budget: str, session: str, now_ms: int, name: str) -> None:
        self.db = db
        self.route, self.session = budget, session
        self.id, self.version = name, 0
        self.app = self.project = self.process = self.transcript = ""
        self.repository: str | None = None  # Until it has been looked up.
        self.branch = ""
        self.shared = False  # Whether a second process has drawn on it.
        self.since_ms = self.saved_ms = now_ms
        self.until_ms = 0  # Set when it is closed.
        self.counted: tab.Tab = {}  # All its spend,
        self.owed: tab.Tab = {}  # and the part that is not in the outbox yet.
        self.slices: list[dict[str, Any]] = []  # hold, amount, asked_ms, expires_ms; oldest first.
        self.asked = ""  # The key of the lease that is not answered yet.
        self.asked_ms = 0
        self.asked_for: list[int] = []  # What the last lease was meant to cover.
        # The last answer, if it was less than was needed: key, code, why, at_ms.
        self.refusal: dict[str, Any] | None = None
        self.scarce = False  # The team has too little for a session to hold any to spare.
        self.held_up: list[int] = []  # What the others had left it when it began to wait, and when.
        self.posted: list[list[Any]] = []  # Key, kind and body of jobs still in the outbox.

    @classmethod
    def load(
        cls, db: Db, budget: str, session: str, copy: Mapping[str, Any] | None = None
    ) -> TeamAccount | None:
        try:
            saved = json.loads(_saved(db, budget, session) or "")
            newer = saved["version"] > (copy["version"] if copy else 0)
        except (ValueError, TypeError, LookupError):
            saved, newer = None, False
        if not newer and copy and saved != copy:
            # The ledger was deleted or edited. What was sent already is harmless to repeat.
            saved = json.loads(text := json.dumps(copy))
            for key, kind, body in saved["posted"]:
                outbox.add(db, OutboxJob(budget, key, session, kind, body))
            db.execute(_PUT, (budget, session, text, None))
        return cls.of(db, saved) if saved else None

    @classmethod
    def of(cls, db: Db, fields: Mapping[str, Any]) -> TeamAccount:
        """It shares their lists, so one made of a session's copy is only for reading."""
        account = cls(db, fields["route"], fields["session"], 0, "")
        vars(account).update(fields)
        if "app" not in fields:
            account.app = outbox.STORED_APP
            account.counted, account.owed = (
                tab.of_models(fields[name], account.app) for name in ("counted", "owed")
            )
        return account

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "db"}

    def save(self, now_ms: int, *, swept: bool = False) -> None:
        self.posted = [job for job in self.posted if outbox.find(self.db, self.route, job[0])]
        if swept or json.dumps(self.fields()) != _saved(self.db, self.route, self.session):
            self.version, self.saved_ms = self.version + 1, now_ms
            state = json.dumps(self.fields())
            self.db.execute(_PUT, (self.route, self.session, state, now_ms if swept else None))

    @property
    def debt(self) -> int:
        """The billed money that it owes."""
        return tab.total(self.owed)

    @property
    def leased(self) -> int:
        return sum(piece["amount"] for piece in self.slices)

    def count(self, totals: tab.Tab) -> None:
        more = tab.growth(self.counted, totals)
        tab.add(self.counted, more)
        tab.add(self.owed, more)

    def room(self, now_ms: int) -> int:
        usable = sum(piece["amount"] for piece in self.slices if not _expired(piece, now_ms))
        return int(usable - self.debt)

    def refused(self, now_ms: int, within_ms: int = _REFUSAL_STANDS_MS) -> dict[str, Any] | None:
        recent = self.refusal and abs(now_ms - self.refusal["at_ms"]) < within_ms
        return self.refusal if recent else None

    def has_heard(self, need: Need, now_ms: int) -> bool:
        """Whether the server has just said that it has no more for this very need."""
        fresh = not self.asked and self.refused(now_ms, SECOND_MS)
        return bool(fresh) and self.asked_for == [*need, tab.total(self.counted)]

    def collect(self, in_flight: int, now_ms: int) -> None:
        """Take in the answer to the last request for a slice, and end the slices that are old."""
        job = outbox.find(self.db, self.route, self.asked) if self.asked else None
        answer = job.outcome if job else None
        if job and answer:
            outbox.remove(self.db, job)
            self._take(job, answer, now_ms)
        if answer or not job:
            self.asked = ""
        fresh = self._fresh(now_ms)
        replaced = (fresh or self.scarce) and fresh >= in_flight
        while self.slices and (_old if replaced else _expired)(self.slices[0], now_ms):
            self._end_slice()

    def renew_ahead(self, need: Need, now_ms: int) -> None:
        """While the budget is ample, so that no request waits for the server."""
        if self.asked or self.scarce or self.refused(now_ms, MINUTE_MS):
            return
        lasting = min(self.room(now_ms), self._fresh(now_ms))
        if lasting < need.whole + max(_AHEAD_REQUESTS * need.likely, SPARE // 4):
            most = max(0, need.whole - lasting) + need.spare
            self._lease(now_ms, least=most, most=most, ahead=True)
            self.asked_for = []

    def ask(self, need: Need, now_ms: int, *, can_wait: bool, reachable: bool = True) -> None:
        """For a request that the slices in hand do not cover."""
        if reachable and not need.in_flight and self.room(now_ms) < need.fair:
            self.settle(give_back=True)  # Then whatever the server shows as held is another's.
        room = self.room(now_ms)
        whole = need.whole - min(room, self._fresh(now_ms))
        lacks = {"least": need.least - room if need.least > room else _CENT, "whole": whole}
        if can_wait:
            lacks["fair"] = need.fair - room
        if self.held_up and abs(now_ms - self.held_up[1]) > PATIENCE_MS:
            lacks["stuck_at"] = self.held_up[0] - tab.total(self.counted)
        self._lease(now_ms, **lacks, most=whole + need.spare)
        self.asked_for = [*need, tab.total(self.counted)]

    def report(self) -> None:
        """Charge all that is owed, and keep what is left of the slices."""
        self._end_used_slices()
        if self.slices and self.debt:
            self.slices[0]["amount"] -= self.debt
            self._charge(outbox.RECORD, self.debt, hold=self.slices[0]["hold"])
        self.settle()

    def settle(self, *, give_back: bool = False) -> None:
        """Charge all that is owed. A slice that was drawn on ends with that."""
        while self.slices and (self.debt or give_back):
            self._end_slice()
        if self.debt:
            self._charge(outbox.RECORD, self.debt)
        if plan_use := tab.total(self.owed, plan=True):
            self._charge(outbox.RECORD, plan_use, plan=True)

    def rest(self) -> None:
        """Charge all that is owed, and hold nothing."""
        if self.asked and (job := outbox.find(self.db, self.route, self.asked)):
            outbox.abandon(self.db, job)
        self.settle(give_back=True)
        self.asked = ""

    def close(self, until_ms: int) -> None:
        self.rest()
        self.until_ms = self.until_ms or until_ms

    def _fresh(self, now_ms: int) -> int:
        return sum(piece["amount"] for piece in self.slices if not _old(piece, now_ms))

    def _lease(self, now_ms: int, **amounts: int) -> None:
        """Report what is used up first, so that the server judges on the true figure."""
        self._end_used_slices()
        if not self.slices:
            self.settle()
        about = {"repository": self.repository or "", "app": self.app}
        body = {**amounts, **about, "ttl_ms": TTL_MS, "asked_ms": now_ms}
        self.asked, self.asked_ms = self._post(outbox.LEASE, os.urandom(6).hex(), body), now_ms

    def _take(self, job: OutboxJob, answer: ServerAnswer, now_ms: int) -> None:
        lease, code, why = job.body, answer.code, answer.why
        amount = min(answer.amount, lease["most"]) if answer.status == GRANTED else 0
        if answer.status == GRANTED:
            ttl_ms = TTL_MS if answer.ttl_ms is None else min(TTL_MS, answer.ttl_ms)
            usable_ms = max(ttl_ms - _MARGIN_MS, ttl_ms // 2)
            piece = {"hold": answer.hold, "amount": amount, "asked_ms": lease["asked_ms"]}
            self.slices.append({**piece, "expires_ms": lease["asked_ms"] + usable_ms})
            code, why = EXCEEDED if amount < lease.get("whole", 0) else "", "too little is left"
        elif code not in (EXCEEDED, HELD):
            self.settle(give_back=True)
        self.scarce = amount < lease["most"]
        if lease.get("ahead") and code == EXCEEDED:
            return
        said = {"key": job.key, "code": code, "why": why, "at_ms": now_ms}
        self.refusal = said if code or answer.status != GRANTED else None
        # With its own spend put back, that changes only when another session spends.
        mark = answer.amount + tab.total(self.counted)
        if code == HELD and self.held_up[:1] != [mark]:
            self.held_up = [mark, now_ms]
        elif not self.refusal:
            self.held_up = []

    def _end_used_slices(self) -> None:
        while self.slices and self.debt >= self.slices[0]["amount"]:
            self._end_slice()

    def _end_slice(self) -> None:
        piece = self.slices.pop(0)
        if self.debt:
            self._charge(outbox.COMMIT, piece["amount"], hold=piece["hold"])
        else:
            self._post(outbox.RELEASE, os.urandom(6).hex(), {"hold": piece["hold"]})

    def _charge(self, kind: str, most: int, *, plan: bool = False, hold: str = "") -> None:
        # Named by where it starts, so that an older copy of the account cannot charge it anew.
        start = tab.total(self.counted, plan=plan) - tab.total(self.owed, plan=plan)
        taken = tab.take(self.owed, most, plan=plan)
        if plan and self.route.startswith("cycles"):  # It has nowhere to keep what costs nothing.
            return
        project = printable(os.path.basename(self.project.rstrip("/")))
        where = (self.repository or "", self.branch, self.app)
        spend = Expense(tab.total(taken), "", project, tab.lines(taken), *where)
        name = f"{'plan' if plan else 'from'}{start}"
        self._post(kind, name, {"hold": hold, "spend": spend._asdict()})

    def _post(self, kind: str, name: str, body: dict[str, Any]) -> str:
        key = f"mc-{self.id}-{name}"
        outbox.add(self.db, OutboxJob(self.route, key, self.session, kind, body))
        self.posted.append([key, kind, body])
        return key


def open_accounts(db: Db, budget: str) -> list[TeamAccount]:
    """Those of the sessions that may yet spend, or whose last spend is still to be looked for."""
    query = "SELECT session FROM team_accounts WHERE route = ? AND swept_ms IS NULL"
    found = (
        TeamAccount.load(db, budget, name) for (name,) in db.execute(query, (budget,)).fetchall()
    )
    return list(filter(None, found))


def prune(db: Db, now_ms: int) -> None:
    """A swept account outlives its session's saved state, whose older copy it overrules."""
    db.execute("DELETE FROM team_accounts WHERE swept_ms < ?", (now_ms - STATE_KEPT_MS - DAY_MS,))


def _saved(db: Db, budget: str, session: str) -> str | None:
    query = "SELECT state FROM team_accounts WHERE route = ? AND session = ?"
    row = db.execute(query, (budget, session)).fetchone()
    return str(row[0]) if row else None


def _expired(piece: Mapping[str, Any], now_ms: int) -> bool:
    # From before it was asked for, the clock has been set back and tells nothing.
    return not piece["asked_ms"] - _MARGIN_MS <= now_ms < piece["expires_ms"]


def _old(piece: Mapping[str, Any], now_ms: int) -> bool:
    return _expired(piece, now_ms) or now_ms - piece["asked_ms"] >= RENEW_AFTER_MS
