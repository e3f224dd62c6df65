"""Each request is booked once, whoever tells of it first, and whatever the clock does."""

import random

import pytest

from mcp_cost.apps import reading
from mcp_cost.clock import FOREVER_MS, HOUR_MS
from mcp_cost.core.usage import Usage
from mcp_cost.ledger import booking, charges, jsonl, reconcile, sessions, sums
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.guards import Hold
from mcp_cost.ledger.history import Bookmark, Facts, History, Stretch
from mcp_cost.money import USD
from mcp_cost.providers.prices import Prices, load_table
from tests.support import lines
from tests.support.lines import MODEL, NOON_MS, SESSION
from tests.support.relay import Relay

PRICES = Prices(load_table())
USAGE = Usage(input=500_000, output=100_000)  # $2


def live(db, key="ticket", session=SESSION, usage=USAGE, cost=2 * USD, agent="", **who):
    place = (session, agent, "/demo", NOON_MS, MODEL)
    booking.book_live(db, Charge(key, 0, "request", *place, *usage, cost=cost, **who))


def logged(db, key="id", session=SESSION, usage=USAGE, at_ms=NOON_MS + 5, **fields):
    history, facts = History({}), Facts()
    history.app = "other"
    facts.add_request(session, key, at_ms, MODEL, usage, provider="listed", **fields)
    booking.book_facts(db, PRICES, history, [Stretch("", Bookmark(), facts, 0)])


def rows(db, columns):
    return db.execute(f"SELECT {columns} FROM charges ORDER BY at_ms").fetchall()


def limited_usd(db, **options):
    return sums.period(db, 0, FOREVER_MS, **options) / USD


@pytest.mark.parametrize("ticket", ["ticket", "id"])
@pytest.mark.parametrize(
    "order", ["live line", "line live", "part live line", "live part line", "live part"]
)
def test_what_was_seen_live_survives_the_line_in_any_order(home, ticket, order):
    steps = {
        "live": lambda: live(
            home.db,
            ticket,
            agent="a" if order == "live part" else "made-up",
            provider="cloud",
            payer="credits",
        ),
        "part": lambda: logged(home.db, usage=USAGE._replace(output=1), agent="a", final=False),
        "line": lambda: logged(home.db, agent="a"),
    }
    for step in order.split() * 2:
        steps[step]()
    assert rows(home.db, "agent, provider, payer, cost") == [("a", "cloud", "credits", 2 * USD)]
    assert limited_usd(home.db) == 2


def test_a_premium_that_only_the_live_view_knew_of_survives(home):
    live(home.db, cost=220_000_000)
    logged(home.db)
    assert rows(home.db, "key, cost") == [("id", 220_000_000)]


@pytest.mark.parametrize("ticket", ["ticket", "id"])
def test_a_proxied_request_stays_with_its_job_when_its_line_comes(home, ticket):
    sessions.note_guarded(home.db, "job", "", proxied=True)
    live(home.db, ticket, "job")
    for _ in range(2):
        logged(home.db)
    logged(home.db, "another", at_ms=NOON_MS + 9)
    assert rows(home.db, "key, session, app, limited") == [
        ("id", "job", "other", 1),
        ("another", SESSION, "other", 0),
    ]


def test_another_apps_spend_counts_toward_limits_once_a_guard_has_seen_the_session(home):
    logged(home.db, "a", "guarded")
    logged(home.db, "b", "unguarded")
    assert (home.ledger_usd(), limited_usd(home.db)) == (4, 0)
    sessions.note_guarded(home.db, "guarded", "other")
    logged(home.db, "c", "guarded")
    assert (home.ledger_usd(), limited_usd(home.db)) == (6, 4)


def test_every_sum_can_leave_out_what_a_plan_paid_for(home):
    for n, payer in enumerate(["plan", "api", "credits", "unknown"]):
        live(home.db, payer, cost=2**n * USD, agent="a", payer=payer)
    for plan, usd in ((True, 15), (False, 14)):
        assert {
            sums.period(home.db, 0, FOREVER_MS, "/demo", plan=plan),
            sums.period_within(home.db, 0, FOREVER_MS, ["/"], plan=plan),
            sums.family(home.db, SESSION, plan=plan)[0],
            sums.family_since(home.db, SESSION, 0, FOREVER_MS, plan=plan)[0],
            sums.agent(home.db, SESSION, "a", plan=plan),
        } == {usd * USD}


def test_a_payer_is_named_only_from_when_it_was_seen(home):
    logged(home.db, "before", at_ms=NOON_MS - 1)
    logged(home.db, "usual", at_ms=NOON_MS)
    logged(home.db, "fast", usage=USAGE._replace(fast=True))
    charges.note_payer(home.db, SESSION, NOON_MS, "plan", "credits")
    assert rows(home.db, "payer") == [("unknown",), ("plan",), ("credits",)]


def killed(db):
    place = ("ticket", SESSION, SESSION, "/demo")
    hold = Hold(*place, USD, NOON_MS + HOUR_MS, payer="api", model=MODEL, made_ms=NOON_MS)
    booking.book_estimate(db, hold, USD, NOON_MS + 100)


@pytest.mark.parametrize("truth", [logged, lambda db: live(db, payer="api")])
@pytest.mark.parametrize("order", [1, -1])
def test_an_estimate_gives_way_to_the_request_itself(home, truth, order):
    for step in [killed, truth][::order] * 2:
        step(home.db)
    assert rows(home.db, "kind, payer, cost") == [("request", "api", 2 * USD)]


def test_an_estimate_stays_beside_the_retry_and_other_agents_requests(home):
    killed(home.db)
    logged(home.db, "other", agent="a")
    logged(home.db, "retry", at_ms=NOON_MS + 101)
    assert limited_usd(home.db) == 1
    assert home.ledger_usd() == 5


@pytest.mark.parametrize(("reported_ms", "usd"), [(NOON_MS + 50, 3), (NOON_MS, 4)])
def test_an_estimate_is_not_counted_again_in_a_total_that_can_hold_it(home, reported_ms, usd):
    reconcile.set_run(home.db, SESSION, NOON_MS - 10, 3 * USD, reported_ms)
    reconcile.reconcile(home.db, SESSION)
    killed(home.db)
    assert home.ledger_usd() == usd


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.thorough(first=4)
def test_a_clock_that_is_set_back_books_nothing_twice(home, seed):
    dice, spent = random.Random(seed), 0
    relay = Relay(home) if seed % 3 else None
    now_ms = NOON_MS

    def tick():
        nonlocal now_ms
        now_ms += 900 - dice.choices([0, 3000, 90_000, HOUR_MS], [12, 2, 1, 1])[0]
        if relay:
            relay.now_ms = now_ms
        return now_ms

    for _ in range(5):
        home.append(lines.prompt(tick()))
        for _ in range(dice.randint(1, 3)):
            usd = dice.choice([0.01, 0.02])
            ticket = relay and relay.begin()[0]
            line, spent = lines.response(usd, tick()), spent + usd
            tick()
            if relay:
                relay.end(ticket, usd)
            home.append(line)
        if relay:
            relay.send("Stop")
            assert home.ledger_usd() == pytest.approx(spent)
    home.append(lines.cost_state(spent))
    home.scan()
    assert home.ledger_usd() == pytest.approx(spent)


def test_an_event_reads_only_so_long_and_the_next_goes_on(home, monkeypatch):
    monkeypatch.setattr(jsonl, "STRETCH_BYTES", 1)
    home.append(*(lines.response(1, NOON_MS + n) for n in range(3)))
    view = home.view(NOON_MS)
    view.state.app, view.state.transcript = "claude-code", str(home.transcript())
    assert (reading.read_own(view, 0), home.ledger_usd()) == (False, 1)
    assert (reading.read_own(view, 60), home.ledger_usd()) == (True, 3)


def test_a_request_is_for_the_next_pull_request_that_its_session_opened(home):
    def opened(n, at_ms):
        return lines.record("pr-link", at_ms, prNumber=n, prUrl=f"https://example.test/pull/{n}")

    home.append(lines.response(1, NOON_MS), opened(1, NOON_MS + 1), lines.response(1, NOON_MS + 2))
    home.append(opened(2, NOON_MS + 3), opened(1, NOON_MS + 4), lines.response(1, NOON_MS + 5))
    home.append(lines.response(1, NOON_MS + 6, session="none"), session="none")
    home.scan()
    assert [url[-1:] for (url,) in rows(home.db, sessions.PULL_REQUEST_OF_CHARGE)] == [*"122", ""]
