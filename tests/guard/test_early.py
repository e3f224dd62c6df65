"""A request that is put before Claude Code is sure to make it."""

import random

import pytest

from mcp_cost.ledger import guards
from tests.support.home import Home
from tests.support.relay import HEADLESS, Relay

ORDERS = {"refuse", "ask", "wait_ms", "cap", "held"}


def test_far_from_a_limit_it_holds_money_until_it_is_withdrawn(home):
    relay = Relay(home)
    early = relay.ask(early=True)
    assert ORDERS & set(early.reply) == {"held"}
    assert [hold.id for hold in guards.holds(home.db, relay.now_ms)] == [early.ticket]
    relay.send("Idle", withdrawn=early.ticket)
    assert guards.holds(home.db, relay.now_ms) == []


@pytest.mark.parametrize(
    ("config", "verdict"),
    [
        ({"limits": {"session_usd": 1.5}}, "cap"),
        ({"limits": {"rate_usd_per_min": 0.2}}, "wait"),
        ({"limits": {"session_usd": 1.1}}, "ask"),
        ({"limits": {"session_usd": 1.1}, "on_limit": "stop"}, "stop"),
        ({"limits": {"session_usd": 1.1}, "mode": "observe"}, "admit"),
    ],
)
def test_near_one_nothing_happens_until_it_is_due(home, config, verdict):
    home.configure(**config)
    relay = Relay(home)
    for _ in range(4):
        relay.ask().end(0.25)
    early = relay.ask(early=True)
    assert (ORDERS & set(early.reply), early.reply["user"]) == (set(), [])
    assert relay.guard.state.step.stopped is None
    assert relay.ask().verdict == verdict


def test_a_features_objection_waits_until_it_is_due(home):
    home.configure(on_error="block")
    relay = Relay(home)
    relay.ask().end(input_tokens=0)  # A gateway that reports no usage.
    assert not ORDERS & set(relay.ask(early=True).reply)
    assert "no usage" in relay.ask().reply["refuse"]


def test_it_does_not_pass_a_request_that_is_waiting(home):
    home.limit(session_usd=1)
    relay = Relay(home, env=HEADLESS)
    relay.ask().end(0.01)
    for agent in "abc":
        relay.ask(agent).end(0.01)
    first, second, third = (relay.ask(agent).launch() for agent in "abc")
    assert third.verdict == "wait"
    first.end(0.01)
    second.end(0.01)
    assert not ORDERS & set(relay.ask(early=True).reply)
    assert third.again().verdict == "admit"


@pytest.mark.parametrize("seed", range(4))
def test_one_that_is_withdrawn_changes_no_later_answer(tmp_path, seed):
    def answers(asks_early):
        home, dice = Home(tmp_path / str(asks_early)), random.Random(seed)
        home.limit(session_usd=dice.uniform(2, 5))
        relay, given = Relay(home, env=HEADLESS), []
        while "refuse" not in (given[-1] if given else {}):
            withdrawn = relay.ask(early=True).ticket if asks_early else None
            asked = relay.ask(withdrawn=withdrawn)
            given.append({name: asked.reply[name] for name in ORDERS & set(asked.reply)})
            usd = round(dice.choice([0.01, 0.05, 0.6]) * dice.uniform(0.5, 1), 3)
            asked.end(min(usd, asked.reply.get("cap", 64_000) / 100_000))
        return given

    assert answers(asks_early=True) == answers(asks_early=False)
