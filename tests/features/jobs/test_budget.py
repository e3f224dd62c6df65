"""A job's cap in the guard."""

import os
import re

import pytest

from mcp_cost import processes
from mcp_cost.config import layers
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.features.jobs import run
from mcp_cost.money import microcents
from tests.support.lines import NOON_MS
from tests.support.relay import Relay

LATER_MS = NOON_MS + 3_600_000


def job(usd, serial=1, began_ms=NOON_MS):
    return {VARIABLE: Job(began_ms, serial, microcents(usd)).id}


def test_its_runs_share_the_cap_and_another_job_has_its_own(home):
    first, second = (Relay(home, name, env=job(1)) for name in ("first", "second"))
    assert (first.request(0.3), second.request(0.3), first.request(0.3)) == (None, None, None)
    refusal = second.request(0.3)
    assert "Stopped at the job's limit: $0.90 of $1.00" in refusal
    assert not re.search("administrator|/clear|/mcp-cost:", refusal)
    assert home.view(NOON_MS, "first").limit("session_usd") == microcents(1)  # As `status` has it.
    assert Relay(home, "third", env=job(1)).request(0.3)
    assert Relay(home, "other", env=job(1, serial=2)).spend_until_stopped(0.3) == 3


@pytest.mark.parametrize("source", ["resume", "fork"])
def test_it_pays_for_all_that_it_adds_to_a_session_and_for_nothing_older(home, source):
    Relay(home, "old").spend_until_stopped(0.2, most=10)
    env = job(1, began_ms=LATER_MS)
    Relay(home, "sibling", LATER_MS + 1, env).request(0.5)
    relay = Relay(home, "old" if source == "resume" else "fork", LATER_MS + 1000, env, source)
    assert relay.spend_until_stopped(0.2) == 2


@pytest.mark.parametrize("config", [{}, {"mode": "off"}, {"mode": "observe"}])
def test_no_mode_or_command_lifts_the_cap(home, config):
    home.configure(ceilings={"session_usd": 50}, **config)
    relay = Relay(home, env=job(1))
    for line in ("pause", "extend 9", "limit session_usd 9", "reload"):
        relay.command(line)
    assert relay.spend_until_stopped(0.3) == 3


@pytest.mark.parametrize(
    ("config", "env", "expected"),
    [
        ({}, {}, (500, 500, 500, "block")),
        ({"limits": {"step_usd": 3, "session_usd": 900}}, {}, (3, 500, 500, "block")),
        ({"limits": {"session_usd": 7}, "on_error": "allow"}, {}, (500, 7, 500, "allow")),
        ({"preset": "strict"}, {}, (2, 10, 25, "block")),
        ({}, {"MCP_COST_DAY_USD": "300"}, (500, 500, 300, "block")),
    ],
)
def test_defaults_give_way_to_the_cap_and_chosen_limits_do_not(home, config, env, expected):
    home.configure(**config)
    settings = layers.load(home.paths, {**job(500), **env})
    names = ("limits.step_usd", "limits.session_usd", "limits.day_usd", "on_error")
    assert tuple(settings[name] for name in names) == expected


@pytest.mark.parametrize("value", ["nightly", "1-2", "1-2-x", f"1-2-{'9' * 5000}"])
def test_a_variable_that_run_did_not_set_changes_nothing_and_is_named(home, value):
    settings = layers.load(home.paths, {VARIABLE: value})
    assert (settings["limits.session_usd"], VARIABLE in settings.problems[0]) == (100, True)


@pytest.mark.parametrize(("cap", "requests"), [(1, 2), (50, 7)])
def test_started_from_a_session_it_stays_within_its_cap_and_that_sessions(home, cap, requests):
    home.limit(session_usd=5)
    parent = Relay(home, "parent", pid=os.getpid())
    for _ in range(5):
        parent.request(0.4)
    env = {**home.env, "MCP_COST_PARENT": parent.send("PreToolUse", tool_name="Bash")["parent"]}
    env[VARIABLE] = run.on_top_of_parent(Job(parent.now_ms, 1, microcents(cap)), env).id
    assert Relay(home, "job", parent.now_ms, env).spend_until_stopped(0.4) == requests


def test_a_prompt_on_the_command_line_changes_nothing_for_the_jobs_later_runs(home, monkeypatch):
    monkeypatch.setattr(processes, "arguments", lambda _: ["claude", "-p", "/mcp-cost:limit"])
    for env, mode in ((job(1), "enforce"), ({}, "off")):
        relay = Relay(home, mode, env={**env, "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
        relay.command("limit mode off", origin="sdk")
        assert layers.load(home.paths, {})["mode"] == mode
