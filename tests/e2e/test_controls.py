"""Slash commands, fan-out, notices and loops, in the real Claude Code."""

import json

import pytest

from tests.support import rig
from tests.support.home import DECLINE, costing, runaway, served_usd, told

WALL = "Stopped at the session limit"
EVERY_VERSION = [rig.PINNED, *rig.OLDER]


@pytest.mark.parametrize("version", EVERY_VERSION)
@pytest.mark.thorough
def test_raising_the_limit_at_the_wall_is_free_and_the_next_prompt_goes_through(home, version):
    home.limit(session_usd=1)
    steps = [
        *({"say": "go"}, *(DECLINE if version == rig.PINNED else ()), {"wait": WALL}),
        *({"say": "/mcp-cost:status"}, {"wait": "day_usd"}),
        *({"say": "/mcp-cost:limit session_usd 5"}, {"wait": "session_usd is now 5"}),
        *({"sh": "date +%s.%N > raised"}, {"say": "carry on"}, {"wait": "all finished"}),
    ]
    main = [*runaway(0.4, 2), costing(0.4, "all finished")]
    run = home.claude({"main": main}, steps=steps, version=version)
    raised = float((home.project / "raised").read_text())
    assert run.screens == {}
    assert [r["start"] < raised for r in run.requests if r["script"] == "main"] == [
        True,
        True,
        False,
    ]
    assert home.json("status")["limits"]["session_usd"]["limit"] == 5


@pytest.mark.thorough
def test_at_the_wall_side_questions_are_refused_and_leaving_works(home):
    home.configure(limits={"session_usd": 1}, on_limit="stop")
    steps = [
        *({"say": "go"}, {"wait": WALL}, {"sleep": 1}, {"sh": "date +%s.%N > stopped"}),
        *({"say": "/btw why?"}, {"sleep": 1}, {"say": "again"}, {"sleep": 1}),
        *({"say": "/mcp-cost:doctor"}, {"wait": "self-test: a scratch session"}),
        *({"say": "/exit"}, {"sleep": 3}, {"snap": "gone"}),
    ]
    run = home.claude({"main": runaway(0.4)}, steps=steps)
    assert run.screens == {"gone": ""}
    assert max(r["start"] for r in run.requests) < float((home.project / "stopped").read_text())


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[0]])
@pytest.mark.parametrize(("command", "spent"), [("extend $1", 1.2), ("pause 30m", 2)])
@pytest.mark.thorough
def test_extend_and_pause_are_for_one_session(home, version, command, spent):
    home.limit(session_usd=1)
    home.claude({"main": runaway(0.4)}, version=version)
    assert (
        home.claude({}, "--continue", prompt=f"/mcp-cost:{command}", version=version).requests == []
    )
    assert (
        served_usd(home.claude({"main": runaway(0.4, 5)}, "--continue", version=version)) == spent
    )
    assert served_usd(home.claude({"main": runaway(0.4)}, version=version)) == 0.8


@pytest.mark.parametrize("version", [rig.PINNED] * 3 + list(rig.OLDER))
@pytest.mark.thorough(but=[f"{rig.PINNED}_0", rig.OLDER[1]])
def test_sixteen_simultaneous_spawns_under_a_cap_of_five_start_five(home, version):
    home.limit(subagents_per_step=5)
    burst = rig.turn(*(rig.agent(f"w{n}") for n in range(16)))
    run = home.claude({"main": [burst]}, version=version)
    assert len({script for script in run.scripts if script.startswith("w")}) == 5
    assert told(run.requests[-1]).count("the limit is 5") == 11


@pytest.mark.thorough
def test_the_cap_counts_spawns_at_any_depth_and_in_workflows(home):
    home.limit(subagents_per_step=5)
    script = (
        "export const meta = {name: 'fan', description: 'fan out'}\n"
        "await parallel([0, 1, 2, 3, 4, 5].map(n => () => agent(`[[script:wf${n}]]`)))"
    )
    scenario = {
        "main": [rig.turn(rig.agent("w")), rig.turn(rig.tool("Workflow", script=script))],
        "w": [rig.turn(rig.agent("w-a"), rig.agent("w-b"))],
    }
    started = set(home.claude(scenario, allow="Agent,Workflow").scripts) - {"main"}
    assert started > {"w", "w-a", "w-b"}
    assert len(started) == 5


@pytest.mark.parametrize("version", EVERY_VERSION)
@pytest.mark.thorough(but=[rig.PINNED])
def test_one_subagent_is_stopped_alone_and_its_parent_is_told(home, version):
    home.limit(subagent_usd=1)
    main = [rig.turn(rig.agent("w")), rig.turn("parent carried on")]
    run = home.claude({"main": main, "w": runaway(0.4)}, version=version)
    unseen = 0 if version == rig.PINNED else 0.4 * home.unfinalised()
    assert 0.8 <= served_usd(run) <= round(0.8 + unseen, 2)
    assert "Stopped one subagent" in told(run.requests[-1])
    assert run.result["result"] == "parent carried on"
    assert home.cli("check").returncode == 0


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[1]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_each_notice_is_said_once_and_approval_is_still_needed(home, version):
    home.configure(limits={"session_usd": 1}, notices={"burn_output_tokens": 25_000})
    main = [costing(0.05, rig.bash(f"touch {n}")) for n in range(19)]
    args = ("--output-format", "stream-json", "--verbose")
    run = home.claude({"main": main}, *args, allow="Agent", version=version)
    heard = told(run.requests[-1])
    assert [heard.count(words) for words in ("Prioritise", "checkpoint.", "Fast burn")] == [1, 1, 1]
    shown = run.stdout if version == rig.PINNED else run.transcripts[0].read_text()
    assert "60% of the session limit is used ($0.60 of $1.00)" in shown
    assert len(run.result["permission_denials"]) == 19
    assert list(home.project.iterdir()) == []


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[1]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_a_loop_is_warned_and_then_stopped(home, version):
    run = home.claude({"main": [rig.turn(rig.bash("cat missing"))] * 30}, version=version)
    assert len(run.requests) == 10
    assert ["looks like a loop" in told(request) for request in run.requests[4:6]] == [False, True]
    assert "Stopped a loop" in json.loads(home.cli("check", "--json").stdout)["reason"]


@pytest.mark.thorough
def test_editing_and_retesting_is_no_loop(home):
    cycle = [(rig.bash(f"echo {n} > code"), rig.bash("grep fixed code missing")) for n in range(12)]
    run = home.claude({"main": [rig.turn(call) for pair in cycle for call in pair]})
    assert len(run.requests) == 25
    assert "looks like a loop" not in told(run.requests[-1])


@pytest.mark.thorough
def test_a_new_session_says_that_the_limits_were_loosened_behind_the_users_back(home):
    def start():
        return home.claude({}, "--output-format", "stream-json", "--verbose").stdout

    home.cli("limit", "session_usd", 2)
    home.cli("limit", "session_usd", 3)
    assert "loosened" not in start()
    home.limit(session_usd=999)
    assert "limits.session_usd from 3 to 999" in start()
    assert "loosened" not in start()
