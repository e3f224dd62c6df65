"""Book each request once, whether a hook, the proxy or its app's history tells of it first.

What is seen live is booked at once, as a stand-in whose key is its ticket. The request's line in
the history later takes its place, and keeps the ticket and all that only the live view could know.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.payers import UNKNOWN
from mcp_cost.core.usage import Counts, Usage
from mcp_cost.ledger import charges, copies, reconcile, sessions
from mcp_cost.ledger.charges import ESTIMATE, Charge
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.ledger.guards import Hold
from mcp_cost.ledger.history import REFRESH_KEY, Facts, History, Logged, Stretch
from mcp_cost.providers.prices import Prices

# A stand-in is dated before its line, unless the clock was set back between the two.
_SET_BACK_MS = DAY_MS


def book_live(db: Db, row: Charge) -> None:
    """Book a response that was seen live. Its key is the response's id if known, else any name."""
    row = row._replace(ticket=row.key, app=row.app or sessions.app(db, row.session))
    with Transaction(db):
        old = charges.by_key(db, [row.key]).get(row.key)
        if old and old.kind == ESTIMATE:
            charges.remove(db, old.key)
        elif (old and old.ticket) or charges.has_ticket(db, row.key):
            return
        elif line := old or charges.line_of(db, row):
            charges.mark_seen(db, line.key, _used(row.key), row)
            return
        charges.add(db, [row])


def book_estimate(db: Db, hold: Hold, cost: int, now_ms: int, usage: Usage | None = None) -> None:
    """Charge for a request whose process died, unless it has been booked after all."""
    place = (hold.session, hold.agent, hold.project, hold.made_ms or now_ms, hold.model)
    who = {"app": hold.app, "provider": hold.provider, "payer": hold.payer}
    row = Charge(hold.id, 0, ESTIMATE, *place, *usage or (), cost=cost, **who)  # type: ignore[arg-type, misc]
    until_ms = min(now_ms, hold.expires_ms)
    with Transaction(db):
        if charges.by_key(db, [hold.id]) or charges.has_ticket(db, hold.id):
            return
        if line := charges.first_unseen(db, hold.session, hold.agent, row.at_ms, until_ms):
            charges.mark_seen(db, line.key, _used(hold.id), row)
            return
        charges.add(db, [row._replace(app=hold.app or sessions.app(db, hold.session))])
        db.execute("INSERT INTO estimates VALUES (?, ?, ?)", (hold.id, hold.session, until_ms))
        reconcile.reconcile(db, hold.session)


def book_facts(db: Db, prices: Prices, history: History, stretches: list[Stretch]) -> None:
    """Book stretches of one app's history. Booking one again changes nothing."""
    touched: set[str] = set()
    merged, limited, prices = Facts(), set[str](), prices.of_any_session
    for path, _, facts, _ in stretches:
        merged.stated_costs.update(facts.stated_costs)
        if history.counts_toward_limits(path):
            limited.update(facts.requests)
        sessions.note_facts(db, history.app, facts)
        for session, at_ms, total in facts.totals:
            reconcile.add_total(db, session, total, at_ms)
            touched.add(session)
        touched.update(entry[0] for entry in facts.prompts)
        for session, own in facts.requests.items():
            known = merged.requests.setdefault(session, {})
            if known.keys().isdisjoint(own.keys()):  # Nearly always.
                known.update(own)
            else:
                for key, request in own.items():
                    merged.keep(session, key, request)
    proxied = charges.waiting_in_proxied(db)
    for session, own in sorted(merged.requests.items()):
        is_limited = session in limited or sessions.is_guarded(db, session)
        waiting = _StandIns.of(db, session, own, proxied)
        touched |= _book_requests(
            db, prices, history.app, session, own, waiting, is_limited, merged.stated_costs
        )
        touched |= copies.settle_ownership(db, session)
    for session in sorted(touched):
        reconcile.reconcile_with_forks(db, session)


def reprice(db: Db, prices: Prices) -> None:
    """Replace the guesses for models whose price has become known."""
    for model in charges.unpriced_models(db):
        while prices.knows(model) and (rows := charges.unpriced(db, model, 2000)):
            with Transaction(db):
                for row in rows:
                    price = prices.price(model, row.usage, row.at_ms)
                    charges.set_price(db, row, price.cost)


def _used(ticket: str) -> str:
    """A ticket whose line has come. One equal to its row's key would still be waiting."""
    return f"{ticket}{charges.USED}"


def _book_requests(
    db: Db,
    prices: Prices,
    app: str,
    session: str,
    requests: dict[str, Logged],
    waiting: _StandIns | None,
    is_limited: bool,
    stated_costs: dict[str, int],
) -> set[str]:
    """Book one session's requests, and return the sessions whose charges changed."""
    known, project = charges.by_key(db, list(requests)), sessions.project(db, session)
    rows: list[tuple[object, ...]] = []
    copied, touched, amounts = [], {session}, prices.amounts
    for key, (rank, agent, context, passes, requested, provider, payer) in requests.items():
        owner, folder, at_ms, limited = session, project, rank[3], +is_limited
        old, ticket, premium = known.get(key), None, 0.0
        if old and old.ticket == key:  # A stand-in that knew the response's id.
            if rank[0] < old.output:
                continue
        elif old:
            is_copy = old.session != session
            if is_copy and not (old.ticket and sessions.is_proxied(db, old.session)):
                copied.append((session, key))
            if rank <= (old.output, old.final, not old.agent, old.at_ms):
                continue
            if is_copy:  # It may hold the final line first. One stamped afresh does not move it.
                agent, at_ms = old.agent, at_ms if at_ms - old.at_ms < HOUR_MS else old.at_ms
        if old:
            charges.remove(db, key)
            touched.add(old.session)
        if (
            waiting
            and not (old and old.ticket)
            and (seen := waiting.take(agent, passes[0][1], at_ms))
        ):
            charges.remove(db, seen.key)
            touched.add(seen.session)
            old = seen
        if old:
            owner, folder, limited = old.session, old.project, old.limited | limited
            payer = payer if old.payer == UNKNOWN else old.payer
            provider = provider if old.provider == UNKNOWN else old.provider
            ticket = _used(old.key) if old.ticket == old.key or old.kind == ESTIMATE else old.ticket
        if old and ticket:
            # Were it dated earlier, it would fall out of its step and of its run's total.
            at_ms, premium = max(at_ms, old.at_ms), _premium(prices, old, requested)
            if not rank[1] and old.output > rank[0]:  # The line was written before the end.
                (model, usage, in_app_total), *others = passes
                passes = ((model, (usage[0], old.output, *usage[2:]), in_app_total), *others)
        kind, part = "refresh" if key.startswith(REFRESH_KEY) else "request", 0
        for model, usage, in_app_total in passes:
            cost, listed, priced = amounts(model, usage, at_ms, requested)
            if not priced and key in stated_costs:
                cost, priced = stated_costs[key], True
            fresh, output, read, short, hour, searches, fast, us = usage
            # The fields of Charge. sqlite3 binds an int directly, but a bool by way of adapters.
            rows.append((
                key, part, kind, owner, agent, folder, at_ms, model,
                fresh, output, read, short, hour, searches, +fast, +us, context, +rank[1],
                round(cost * premium) if premium else cost, listed if in_app_total else 0, +priced,
                ticket, app, provider, payer, limited,
            ))  # fmt: skip
            part, requested, ticket = part + 1, "", None
    charges.add(db, rows)
    if copied:
        copies.add(db, copied, {known[key].session for _, key in copied})
    return touched


def _premium(prices: Prices, old: Charge, requested: str) -> float:
    """How many times dearer a request was priced live, where its endpoint was known; or 0."""
    if not (old.ticket and old.priced):
        return 0
    cost, _, priced = prices.amounts(old.model, old.usage, old.at_ms, requested)
    return old.cost / cost if priced and 0 < cost < old.cost else 0


class _StandIns:
    """The rows that one session's lines may replace, found by the size of the prompt."""

    def __init__(self, session: str, rows: Iterable[Charge], killed: list[tuple[Charge, int]]):
        self.killed = killed
        # Each list is newest first, so that the oldest is taken from its end.
        self.same: dict[tuple[object, ...], list[Charge]] = defaultdict(list)
        self.taken: set[str] = set()
        for row in sorted(rows, key=lambda row: -row.at_ms):
            prompt = row.usage.prompt
            if row.session == session:
                self.same[row.agent, prompt, row.output].append(row)
                self.same[row.agent, prompt].append(row)
            # The proxy cannot tell whose request it is, nor some hooks which agent's.
            if prompt:
                self.same[prompt, row.output].append(row)

    @staticmethod
    def of(
        db: Db, session: str, requests: dict[str, Logged], proxied: list[tuple[str, int, int]]
    ) -> _StandIns | None:
        rows, killed = charges.waiting(db, session), charges.estimates(db, session)
        if proxied:
            times = [request[0][3] for request in requests.values()]
            since_ms, until_ms = min(times) - HOUR_MS, max(times) + MINUTE_MS
            for other, first_ms, last_ms in proxied:
                if other != session and first_ms <= until_ms and last_ms >= since_ms:
                    rows += charges.waiting(db, other, since_ms, until_ms)
        rows = [row for row in rows if row.key not in requests]
        return _StandIns(session, rows, killed) if rows or killed else None

    def take(self, agent: str, usage: Counts, at_ms: int) -> Charge | None:
        prompt, output = usage[0] + usage[2] + usage[3] + usage[4], usage[1]
        for likeness in ((agent, prompt, output), (agent, prompt), (prompt, output)):
            rows = self.same.get(likeness)
            while rows and rows[-1].key in self.taken:
                rows.pop()
            if rows and rows[-1].at_ms <= at_ms + _SET_BACK_MS:
                self.taken.add(rows[-1].key)
                return rows.pop()
        for row, until_ms in self.killed:
            if row.agent == agent and row.at_ms <= at_ms <= until_ms:
                self.killed.remove((row, until_ms))
                return row
        return None
