"""An administrator's limit binds everywhere, and a fault of ours changes no total."""

import json
import sqlite3

import pytest

from mcp_cost.controls import other_work
from mcp_cost.features.handoff.listener import LISTENER as A_PART
from mcp_cost.ledger import sums
from mcp_cost.money import USD
from tests.support import lines
from tests.support.relay import Relay


def managed(home, name="managed.json", **config):
    (home.root / name).write_text(json.dumps(config))
    return {"MCP_COST_MANAGED_FILE": str(home.root / name)}


@pytest.mark.parametrize(
    "loosening",
    [
        {"prices": {lines.MODEL: {"input": 0, "output": 0}}},
        {"prices": {lines.MODEL: {"input": 0, "output": 0}}, "limits": {"session_usd": 1}},
        {"paused_until": "2026-08-04T00:00:00Z"},
        {"mode": "off"},
        {"limits": {"session_usd": 50}},
    ],
)
def test_a_file_named_by_the_variable_can_only_tighten(home, loosening):
    home.limit(session_usd=1)
    assert Relay(home, env=managed(home, **loosening)).spend_until_stopped(0.4) == 2


def test_a_managed_limit_drops_a_users_discount_and_keeps_a_mark_up(home):
    env = managed(home, limits={"session_usd": 1})
    home.configure(prices={lines.MODEL: {"input": 0, "output": 0}})
    assert Relay(home, "cheap", env=env).spend_until_stopped(0.2) == 5
    home.configure(prices={lines.MODEL: {"input": 4, "output": 20}})
    assert Relay(home, "dear", env=env).spend_until_stopped(0.2) == 2


def reserve(home, relay, usd):
    return other_work.reserve(home.view(relay.now_ms), f"job {usd}", usd * USD, 60_000).status


def test_reserve_heeds_a_managed_limit_during_a_pause(home):
    home.limit(session_usd=1)
    home.env.update(managed(home, limits={"session_usd": 5}))
    home.paths = type(home.paths)(home.env)
    relay = Relay(home)
    relay.command("pause")
    assert [reserve(home, relay, usd) for usd in (6, 4)] == ["refused", "held"]


def test_a_reservation_does_not_count_against_the_rate_limit(home):
    relay = Relay(home)
    assert reserve(home, relay, 16) == "held"
    assert relay.request(0.4) is None


def test_a_managed_stop_denies_searches_and_spawns_with_the_mode_off(home):
    home.configure(mode="off")
    relay = Relay(home, env=managed(home, limits={"session_usd": 1}))
    assert relay.spend_until_stopped(0.4) == 2
    assert "session limit" in relay.send("PreToolUse", tool_name="WebSearch")["deny"]
    assert "session limit" in relay.send("Spawn", tool_use_id="a")["deny"]


def test_an_error_after_the_limits_were_checked_counts_nothing_twice(home, monkeypatch):
    home.limit(session_usd=1)
    relay, errors = Relay(home), [sqlite3.OperationalError("disk I/O error")]

    def finish(*_):
        if errors:
            raise errors.pop()

    ticket, _ = relay.begin()
    monkeypatch.setattr(type(A_PART), "finish", finish)
    relay.end(ticket, 0.4)
    assert not errors
    assert relay.spend_until_stopped(0.4) == 1


@pytest.mark.parametrize("typo", ["SELECT cots FROM charges", "SELECT 1 FROM chrages"])
def test_a_typo_in_a_query_does_not_set_a_good_ledger_aside(home, monkeypatch, typo):
    relay = Relay(home)
    relay.request(0.4)
    monkeypatch.setattr(sums, "family", lambda db, _: db.execute(typo))
    relay.request(0.4)
    assert not list(home.state.glob("*damaged*"))


def test_a_ledger_that_has_lost_a_column_is_set_aside(home):
    relay = Relay(home)
    home.db.execute("ALTER TABLE holds RENAME COLUMN amount TO gone")
    assert relay.request(0.4) is None
    assert list(home.state.glob("*damaged*"))
