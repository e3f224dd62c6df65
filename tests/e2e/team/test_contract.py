"""What both back ends promise."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from mcp_cost.features.team import backend, cycles_settings
from mcp_cost.features.team.backend import EXCEEDED, GONE, GRANTED, REFUSED, UNREACHABLE, Expense
from mcp_cost.features.team.cycles import Cycles
from mcp_cost.features.team.postgres import Postgres
from tests.support import cycles

TTL_MS = 60_000


@pytest.fixture(params=["postgres", "cycles"])
def connect(request):
    """Makes clients of one budget of 100. `port` and `secret` replace the right ones."""
    with ExitStack() as stack:
        if request.param == "postgres":
            database = request.getfixturevalue("database")
            name = database.budget(0, month_limit=100)

            def client(port=None, secret=None):
                url = database.url("ana", **({"password": secret} if secret else {}))
                made = Postgres(f"postgresql://ana@127.0.0.1:{port}/x" if port else url, name)
                stack.callback(made.close)
                return made
        else:
            fake = request.getfixturevalue("fake")

            def client(port=None, secret=None):
                env = cycles.environment(port or fake.server_port, API_KEY=secret or cycles.API_KEY)
                return Cycles(cycles_settings.read(env), "CREDITS")

        yield client


def standing(client):
    (row,) = client.balance().balances
    return {"spent": row.spent, "held": row.held, "remaining": row.remaining}


def test_a_hold_takes_from_what_remains_until_it_is_committed_for_less(connect):
    client = connect()
    hold = client.reserve("a", Expense(60), TTL_MS)
    assert (hold.status, hold.amount) == (GRANTED, 60)
    assert 0 < hold.ttl_ms <= TTL_MS
    assert standing(client) == {"spent": 0, "held": 60, "remaining": 40}
    assert client.commit("b", hold.hold, Expense(25)).amount == 25
    assert standing(client) == {"spent": 25, "held": 0, "remaining": 75}


def test_the_last_unit_is_granted_and_one_more_is_refused(connect):
    client = connect()
    assert client.reserve("a", Expense(101), TTL_MS)[:2] == (REFUSED, EXCEEDED)
    assert client.reserve("b", Expense(100), TTL_MS).status == GRANTED
    assert client.reserve("c", Expense(1), TTL_MS)[:2] == (REFUSED, EXCEEDED)


def test_a_release_frees_the_hold_however_often_it_is_sent(connect):
    client = connect()
    hold = client.reserve("a", Expense(100), TTL_MS).hold
    assert {client.release(key, hold).status for key in ("b", "b", "c")} == {GRANTED}
    assert client.release("d", "no-such-hold").status == GRANTED
    assert standing(client) == {"spent": 0, "held": 0, "remaining": 100}


def test_a_repeated_key_changes_nothing(connect):
    client = connect()
    holds = {client.reserve("a", Expense(10), TTL_MS).hold for _ in range(2)}
    assert standing(client)["held"] == 10
    for hold in [*holds] * 2:
        assert client.commit("b", hold, Expense(7)).status == GRANTED
        assert client.record("c", Expense(5)).status == GRANTED
    assert standing(client) == {"spent": 12, "held": 0, "remaining": 88}


def test_a_repeated_reserve_says_that_an_ended_hold_has_no_time_left(connect):
    client = connect()
    client.release("b", client.reserve("a", Expense(10), TTL_MS).hold)
    assert client.reserve("a", Expense(10), TTL_MS).ttl_ms == 0


def test_a_key_that_comes_back_with_another_amount_is_refused(connect):
    client = connect()
    client.reserve("a", Expense(10), TTL_MS)
    client.record("b", Expense(5))
    assert client.reserve("a", Expense(11), TTL_MS)[:2] == (REFUSED, "IDEMPOTENCY_MISMATCH")
    assert client.record("b", Expense(6))[:2] == (REFUSED, "IDEMPOTENCY_MISMATCH")
    assert standing(client) == {"spent": 5, "held": 10, "remaining": 85}


def test_a_commit_may_exceed_its_hold(connect):
    client = connect()
    assert (
        client.commit("b", client.reserve("a", Expense(10), TTL_MS).hold, Expense(30)).amount == 30
    )
    assert standing(client) == {"spent": 30, "held": 0, "remaining": 70}


def test_a_commit_whose_hold_is_gone_charges_nothing_and_says_so(connect):
    client = connect()
    hold = client.reserve("a", Expense(10), TTL_MS).hold
    client.release("b", hold)
    assert client.commit("c", hold, Expense(10))[:2] == (REFUSED, GONE)
    assert client.commit("d", "no-such-hold", Expense(10))[:2] == (REFUSED, GONE)
    assert standing(client)["spent"] == 0


def test_racing_clients_that_send_each_key_twice_are_granted_exactly_the_budget(connect):
    def reserve_all(client, first):
        outcomes = [client.reserve(f"k{(first + n) % 20}", Expense(7), TTL_MS) for n in range(10)]
        return {outcome.hold for outcome in outcomes if outcome.status == GRANTED}

    with ThreadPoolExecutor(4) as pool:
        granted = set().union(*pool.map(reserve_all, [connect() for _ in range(4)], (0, 5, 10, 15)))
    assert len(granted) == 14
    assert standing(connect()) == {"spent": 0, "held": 98, "remaining": 2}


def test_a_wrong_secret_is_a_refusal_that_does_not_quote_it(connect):
    outcome = connect(secret="wrong-secret").reserve("a", Expense(1), TTL_MS)
    assert outcome[:2] == (REFUSED, "UNAUTHORIZED")
    assert "wrong-secret" not in repr(outcome)


def test_a_closed_port_and_a_silent_server_are_unreachable(connect, monkeypatch):
    monkeypatch.setattr(backend, "DEADLINE_S", 0.6)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        client = connect(port=server.getsockname()[1])
        spend = Expense(1)
        outcomes = [client.reserve("a", Expense(1), TTL_MS), client.commit("b", "h", spend)]
        outcomes += [client.release("c", "h"), client.record("d", spend), client.balance()]
        assert {outcome.status for outcome in outcomes} == {UNREACHABLE}
        server.listen()
        silence = client.reserve("a", Expense(1), TTL_MS)
        assert (silence.status, silence.why) == (UNREACHABLE, "no answer in 0.6 seconds")
