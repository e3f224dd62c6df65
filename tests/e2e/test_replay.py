"""Replay stops where the guard did in the real Claude Code."""

import pytest

from tests.features.replay.test_replay import stops
from tests.support import rig
from tests.support.home import Home, costing, runaway, served_usd


def live_keys(home, kind="stop"):
    return [key for (key,) in home.db.execute("SELECT key FROM decisions WHERE kind = ?", (kind,))]


@pytest.mark.parametrize(("key", "value"), [("session_usd", 1), ("rate_usd_per_min", 0.2)])
@pytest.mark.thorough(but=["session_usd-1"])
def test_replay_stops_where_the_live_guard_did_in_claude_code(home, tmp_path, key, value):
    script = {"main": [*runaway(0.1, 2), *runaway(0.3, 5), costing(0.1, "done")]}
    home.limit(**{key: value})
    spent = served_usd(home.claude(script))
    assert live_keys(home) == [key]
    assert stops(home.json("replay")) == [(key, spent, 0)]
    assert stops(home.json("replay", "--limit", f"{key}={2 * value}")) == []

    unguarded = Home(tmp_path / "unguarded")
    past = served_usd(unguarded.claude(script, plugin_dir=None)) - spent
    outcome = unguarded.json("replay", "--limit", f"{key}={value}")
    assert stops(outcome) == [(key, spent, pytest.approx(past))]
    assert past > 0


@pytest.mark.thorough
def test_replay_agrees_with_claude_code_on_subagents_stopped_and_denied_alone(home):
    home.limit(subagent_usd=0.5, subagents_per_step=1)
    main = [rig.turn(rig.agent("w", False)), rig.turn(rig.agent("w", False)), costing(0.01, "done")]
    run = home.claude({"main": main, "w": runaway(0.2)})
    assert (live_keys(home), live_keys(home, "denial")) == (
        ["subagent_usd"],
        ["subagents_per_step"],
    )
    outcome = home.json("replay")
    spent = round(served_usd(run) - 0.01, 6)
    assert stops(outcome, "subagent_stops") == [
        ("subagent_usd", spent, 0),
        ("subagents_per_step", 0, 0),
    ]
    assert outcome["stops"] == []


@pytest.mark.thorough
def test_with_parallel_subagents_replay_stops_within_a_request_each_of_claude_code(home):
    home.limit(session_usd=2)
    agents = {f"w{n}": runaway(0.15, wait=0.02 * n) for n in range(3)}
    run = home.claude({"main": [rig.turn(*(rig.agent(name, False) for name in agents))], **agents})
    assert live_keys(home) == ["session_usd"]
    ((key, spent, past),) = stops(home.json("replay"))
    assert (key, spent + past) == ("session_usd", pytest.approx(home.ledger_usd()))
    assert spent == pytest.approx(served_usd(run), abs=3 * 0.15)


@pytest.mark.thorough
def test_replay_agrees_with_claude_code_on_a_run_refused_before_its_first_request(home):
    home.limit(day_usd=1)
    runs = [home.claude({"main": [costing(0.4, "done")]}) for _ in range(3)]
    assert [served_usd(run) for run in runs] == [0.4, 0.4, 0]
    outcome = home.json("replay")
    assert stops(outcome) == [("day_usd", 0, 0)]
    assert (outcome["sessions"], outcome["stops"][0]["session"]) == (
        3,
        runs[2].result["session_id"],
    )
