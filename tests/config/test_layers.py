"""Who may change a limit."""

import json

import pytest

from mcp_cost.apps import prices
from mcp_cost.config import layers
from mcp_cost.core.usage import Usage
from mcp_cost.paths import Paths
from tests.support.relay import Relay


def stack(home, user=None, project=None, managed=None, env=None):
    home.configure(**(user or {}))
    (home.project / ".claude").mkdir(exist_ok=True)
    (home.project / ".claude/mcp-cost.json").write_text(json.dumps(project or {}))
    (home.root / "managed.json").write_text(json.dumps(managed or {}))
    return {**home.env, "MCP_COST_MANAGED_FILE": str(home.root / "managed.json"), **(env or {})}


def load(home, **given):
    env = stack(home, **given)
    return layers.load(layers.Paths(env), env, str(home.project))


def session(limit="unset", ceiling="unset"):
    groups = {"limits": limit, "ceilings": ceiling}
    return {group: {"session_usd": n} for group, n in groups.items() if n != "unset"}


@pytest.mark.parametrize(
    ("given", "limit", "ceiling", "source"),
    [
        ({}, 100, 100, "preset"),
        ({"user": {"preset": "strict"}}, 10, 10, "preset"),
        ({"user": session(None)}, None, None, "user"),
        ({"user": session(40), "project": session(5)}, 5, 5, "project"),
        ({"user": session(40), "project": session(999, 999)}, 40, 40, "user"),
        ({"user": session(40), "project": session(None)}, 40, 40, "user"),
        ({"user": session(40, 60), "project": session(50)}, 50, 60, "project"),
        ({"user": session(40, 60), "project": session(999, 999)}, 60, 60, "project"),
        ({"user": session(5, 60), "project": {"preset": "standard"}}, 5, 60, "user"),
        ({"project": {"preset": "strict"}}, 10, 10, "project"),
        ({"user": session(40), "env": {"MCP_COST_SESSION_USD": "$2.50"}}, 2.5, 2.5, "environment"),
        ({"user": session(40, 60), "env": {"MCP_COST_SESSION_USD": "50"}}, 40, 60, "user"),
        ({"user": session(None), "managed": session(20)}, 20, 20, "managed"),
        ({"user": session(5, 60), "managed": session(20)}, 5, 20, "user"),
        ({"user": session(999), "managed": session(ceiling=30)}, 30, 30, "managed"),
    ],
)
def test_each_layer_may_do_only_what_the_design_allows(home, given, limit, ceiling, source):
    settings = load(home, **given)
    assert settings["limits.session_usd"] == limit
    assert settings["ceilings.session_usd"] == ceiling
    assert settings.source("limits.session_usd") == source


def test_a_project_cannot_switch_off_pause_or_reprice(home):
    project = {
        "mode": "off",
        "paused_until": "2099-01-01",
        "prices": {"m": {"input": 0, "output": 0}},
    }
    settings = load(home, project=project)
    assert [settings[name] for name in project] == ["enforce", None, {}]
    assert len(settings.problems) == 2


def test_a_mistyped_variable_is_named_and_changes_nothing(home):
    settings = load(home, env={"MCP_COST_STEP_USD": "off"})
    assert settings["limits.step_usd"] == 25
    assert settings.problems[0].startswith("MCP_COST_STEP_USD: ")


def test_the_strict_presets_ceiling_does_not_lift_a_limit_set_by_hand(home):
    key = "ceilings.session_output_tokens"
    assert load(home, user={"preset": "strict"})[key] == 350_000
    assert load(home, user={"preset": "strict", "limits": {"session_output_tokens": 9}})[key] == 9


@pytest.mark.parametrize(
    "command", ["pause", "extend 99", "limit session_usd off", "limit mode off"]
)
def test_no_command_lifts_the_managed_limit(home, command):
    relay = Relay(home, env=stack(home, user=session(1), managed=session(2)))
    assert relay.spend_until_stopped(0.4) == 2
    relay.command(command)
    relay.prompt()
    assert relay.spend_until_stopped(0.4) == 3
    assert "Your administrator set this limit" in relay.stop


def test_a_user_cannot_price_their_way_past_the_managed_limit(home):
    free = {"prices": {"claude-sonnet-5": {"input": 0, "output": 0}}}
    assert Relay(home, env=stack(home, user=free, managed=session(1))).spend_until_stopped(0.4) == 2


@pytest.mark.parametrize(("managed", "usd"), [(None, 0), (session(50), 10)])
def test_your_own_lower_prices_apply_in_a_job_unless_an_administrator_set_a_limit(
    home, managed, usd
):
    free = {"prices": {"claude-sonnet-5": {"input": 0, "output": 0}}}
    env = {**home.env, **stack(home, user=free, managed=managed), "MCP_COST_JOB": "1-1-500000000"}
    table = prices.load(home.paths, layers.load(Paths(env), env))
    assert table.price("claude-sonnet-5", Usage(output=10**6), 0).cost == usd * 10**8
