"""The limits in the real Claude Code, judged by what the scripted API served."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import lines, rig
from tests.support.home import REPO, TOOL, costing, runaway, served_usd, told, tool_result
from tests.support.team import git

BLOCKING_STOP_HOOK = {
    "hooks": {
        "Stop": [
            {
                "hooks": [
                    {
                        "type": "command",
                        "command": """echo '{"decision":"block","reason":"more"}'""",
                    }
                ]
            }
        ]
    }
}


@pytest.mark.parametrize("persistence", [(), ("--no-session-persistence",)])
@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ({"session_usd": 1}, "session"),
        ({"step_usd": 1}, "step"),
        ({"rate_usd_per_min": 0.2}, "rate"),
    ],
)
@pytest.mark.thorough(but=["limit0-session-persistence0", "limit2-rate-persistence1"])
def test_a_dollar_at_forty_cents_a_response_ends_at_eighty(home, limit, name, persistence):
    home.limit(**limit)
    run = home.claude({"main": runaway(0.4)}, *persistence)
    assert served_usd(run) == 0.8
    assert f"Stopped at the {name} limit" in run.result["result"]
    assert "/mcp-cost:extend" in run.result["result"]
    assert "no usage" not in home.cli("log").stdout
    assert home.cli("check").returncode == 1
    assert home.ledger_usd() == 0.8


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("wait", [0, 0.3])
@pytest.mark.thorough
def test_six_parallel_subagents_stay_under_two_dollars(home, background, wait):
    home.limit(session_usd=2)
    agents = {f"w{n}": runaway(0.15, wait=wait * n / 5) for n in range(6)}
    spawn = rig.turn(*(rig.agent(name, background) for name in agents))
    run = home.claude({"main": [spawn], **agents})
    assert 1.5 <= served_usd(run) <= 2
    assert home.ledger_usd() == pytest.approx(run.result["total_cost_usd"])


@pytest.mark.thorough
def test_workflow_agents_are_stopped(home):
    home.limit(session_usd=2)
    script = (
        "export const meta = {name: 'fan', description: 'fan out'}\n"
        "await parallel([0, 1, 2].map(n => () => agent(`[[script:w${n}]]`)))"
    )
    agents = {f"w{n}": runaway(0.15) for n in range(3)}
    main = [rig.turn(rig.tool("Workflow", script=script))]
    run = home.claude({"main": main, **agents}, allow="Bash,Workflow")
    assert 1.5 <= served_usd(run) <= 2


@pytest.mark.thorough
def test_a_day_limit_holds_across_short_runs(home):
    home.limit(day_usd=1)
    runs = [home.claude({"main": [costing(0.4, "done")]}) for _ in range(4)]
    assert [served_usd(run) for run in runs] == [0.4, 0.4, 0, 0]
    assert "daily limit" in runs[-1].result["result"]
    assert "It resets at 00:00" in runs[-1].result["result"]


@pytest.mark.parametrize(
    ("key", "name"),
    [("week_usd", "weekly"), ("month_usd", "monthly"), ("project_month_usd", "project's monthly")],
)
@pytest.mark.thorough
def test_a_longer_limit_counts_an_earlier_session(home, key, name):
    home.limit(**{key: 1})
    runs = [home.claude({"main": runaway(0.3, turns)}) for turns in (1, 9)]
    assert [served_usd(run) for run in runs] == [0.3, 0.6]
    assert f"Stopped at the {name} limit" in runs[-1].result["result"]


@pytest.mark.thorough
def test_a_project_limit_follows_the_work_into_a_subfolder_and_a_worktree(home):
    # A hold for a cold cache would cut the third answer, at a length that varies.
    home.configure(limits={"project_month_usd": 1}, worst_case=False)
    git(home.project, "init")
    git(home.project, "commit", "--allow-empty", "-m", "start")
    git(home.project, "worktree", "add", "--detach", "../fix")
    for folder in ("project/backend", "unrelated"):
        (home.root / folder).mkdir()

    def spent_in(folder, turns):
        claude = ["claude", "-p", "go", "--plugin-dir", REPO, "--model", lines.MODEL]
        program = ["env", "-C", home.root / folder, *claude, "--permission-mode", "manual"]
        return served_usd(home.claude({"main": runaway(0.3, turns)}, program=program))

    work = {"project": 1, "project/backend": 1, "fix": 9, "unrelated": 9}
    assert [spent_in(*each) for each in work.items()] == [0.3, 0.3, 0.3, 0.9]


@pytest.mark.thorough
def test_an_output_token_limit_stops_the_session(home):
    home.limit(session_output_tokens=100_000)
    run = home.claude({"main": runaway(0.4, 9)})  # 40,000 output tokens each.
    assert served_usd(run) == 0.8
    assert "Stopped at the output token limit" in run.result["result"]


@pytest.mark.thorough
def test_a_day_limit_holds_across_concurrent_sessions(home):
    home.limit(day_usd=3)
    home.claude({})
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: home.claude({"main": runaway(0.2, wait=0.2)}), range(3)))
    assert 2.6 <= served_usd(*runs) <= 3 + 3 * 0.2


@pytest.mark.parametrize("version", [rig.PINNED, *rig.OLDER])
def test_each_way_in_stops_and_status_names_it(home, version):
    home.limit(session_usd=1)
    run = home.claude({"main": runaway(0.4)}, version=version)
    assert served_usd(run) == 0.8
    assert home.json("status")["way_in"] == ("relay" if version == rig.PINNED else "hooks")
    assert home.cli("check").returncode == 1
    again = home.claude({"main": runaway(0.4)}, "--continue", version=version)
    assert again.requests == []
    assert "Stopped at the session limit" in again.result["result"]


@pytest.mark.parametrize("version", rig.OLDER)
@pytest.mark.thorough
def test_command_hooks_stop_parallel_subagents_within_a_response_each(home, version):
    home.limit(session_usd=2)
    agents = {f"w{n}": runaway(0.15) for n in range(4)}
    run = home.claude({"main": [rig.turn(*map(rig.agent, agents))], **agents}, version=version)
    assert 1.35 <= served_usd(run) <= 2 + (4 + home.unfinalised()) * 0.15


@pytest.mark.parametrize(("version", "most"), [(rig.PINNED, 0.8), *((v, 1.2) for v in rig.OLDER)])
@pytest.mark.thorough(but=[f"{rig.PINNED}-0.8"])
def test_another_stop_hook_cannot_drive_the_model_past_the_limit(home, version, most):
    home.limit(session_usd=1)
    main = [costing(0.4, "done")] * 9
    run = home.claude({"main": main}, settings=BLOCKING_STOP_HOOK, version=version)
    assert 0.8 <= served_usd(run) <= most


@pytest.mark.parametrize("version", [rig.PINNED, *rig.OLDER])
@pytest.mark.thorough(but=[rig.PINNED])
def test_compaction_is_refused_over_the_limit_and_not_under_it(home, version):
    home.limit(session_usd=1)
    home.claude({"main": runaway(0.45)}, version=version)
    assert home.claude({}, "--continue", prompt="/compact", version=version).requests == []
    home.limit(session_usd=5)
    assert "compact" in home.claude({}, "--continue", prompt="/compact", version=version).scripts


@pytest.mark.thorough
def test_web_search_counts_though_no_transcript_has_it(home):
    home.limit(session_usd=1)
    main = [rig.turn(rig.tool("WebSearch", query=f"query {n}")) for n in range(9)]
    run = home.claude({"main": main, "side": [costing(0.4, "found")] * 9}, allow="WebSearch")
    assert 0.8 <= served_usd(run) <= 1.2
    assert home.ledger_usd() == pytest.approx(run.result["total_cost_usd"])


@pytest.mark.thorough
def test_a_fork_does_not_pay_again_for_its_parent(home):
    home.limit(session_usd=1)
    parent = home.claude({"main": [costing(0.3, rig.bash("true")), costing(0.3, "done")]})
    fork = home.claude({"main": runaway(0.3)}, "--continue", "--fork-session")
    assert served_usd(fork) == 0.9
    home.scan()
    assert home.ledger_usd() == pytest.approx(served_usd(parent, fork))


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[1]])
@pytest.mark.thorough(but=[rig.PINNED])
def test_a_session_well_under_its_limits_runs_as_without_the_plugin(home, version):
    def observe(**options):
        main = [
            rig.turn(rig.bash("echo a")),
            rig.turn(rig.bash("touch b")),
            rig.turn(rig.agent("w")),
        ]
        run = home.claude({"main": main}, allow="Agent", version=version, **options)
        denied = [denial["tool_input"] for denial in run.result["permission_denials"]]
        return run, (run.scripts, denied, run.result["result"], run.result["total_cost_usd"])

    (_, without), (run, with_plugin) = observe(plugin_dir=None), observe()
    assert with_plugin == without
    assert without[1] == [{"command": "touch b"}]
    assert not any("mcp-cost: " in told(request) for request in run.requests)
    assert home.cli("check").returncode == 0


@pytest.mark.parametrize(("mode", "says"), [("observe", True), ("off", False)])
@pytest.mark.thorough
def test_observe_and_off_stop_nothing(home, mode, says):
    home.configure(mode=mode, limits={"session_usd": 1})
    run = home.claude({"main": runaway(0.4, 4)}, "--output-format", "stream-json", "--verbose")
    assert served_usd(run) == 1.6
    assert run.stdout.count("would have stopped at the session limit") == says


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[0]])
@pytest.mark.thorough
def test_the_model_reads_its_own_balance(home, version):
    home.limit(session_usd=5)
    home.claude({"main": [costing(0.6, "another session")]}, server=True)
    main = [costing(0.4, rig.bash("true")), costing(0.4, rig.tool(f"{TOOL}balance"), tail=0.3)]
    run = home.claude({"main": main}, server=True, version=version)
    balance = tool_result(run.requests[-1])
    assert balance["session"] == run.result["session_id"]
    assert balance["limits"]["session_usd"]["used"] == 0.8
    assert balance["limits"]["session_usd"]["remaining"] == 4.2
    assert balance["limits"]["day_usd"]["used"] == 1.4
    assert balance["next_request_usd"] == 0.4


@pytest.mark.thorough
def test_balance_follows_clear(home):
    ask = costing(0.1, rig.tool(f"{TOOL}balance"))
    main = [costing(0.5, "first answer"), ask, rig.turn("second answer")]
    steps = [
        *({"say": "one"}, {"wait": "first answer"}, {"say": "/clear"}, {"sleep": 2}),
        *({"say": "two"}, {"wait": "second answer"}),
    ]
    run = home.claude({"main": main}, server=True, steps=steps)
    last = [request for request in run.requests if request["script"] == "main"][-1]
    assert tool_result(last)["limits"]["session_usd"]["used"] == pytest.approx(0.1, abs=0.01)


def test_todays_spend_from_before_the_plugin_counts_at_the_first_prompt(home):
    home.limit(day_usd=1)
    home.claude({"main": runaway(0.6, 2)}, plugin_dir=None)
    assert home.claude({"main": runaway(0.4)}).requests == []


def test_an_interrupted_response_leaves_no_hold_and_counts_once(home):
    main = [costing(0.4, rig.bash("true")), rig.turn("streaming", "never", delay=30)]
    steps = [
        *({"say": "go"}, {"wait": "streaming"}, {"keys": ["Escape"]}, {"sleep": 1}),
        *({"say": "/mcp-cost:status"}, {"wait": r"session_usd +\$0.40 +\$100.00 +\$99.60"}),
        *({"say": "/exit"}, {"sleep": 2}),
    ]
    assert home.claude({"main": main}, steps=steps).screens == {}
    home.scan()
    assert home.ledger_usd() == pytest.approx(0.4, abs=0.01)


@pytest.mark.thorough
def test_a_background_agent_that_outlives_clear_is_counted_once(home):
    main = [rig.turn(rig.agent("w", background=True)), rig.turn("launched")]
    steps = [
        *({"say": "go"}, {"wait": "launched"}, {"sleep": 1}, {"say": "/clear"}, {"sleep": 6}),
        *({"say": "again"}, {"sleep": 2}, {"say": "/exit"}, {"sleep": 2}),
    ]
    run = home.claude({"main": main, "w": runaway(0.4, 6, wait=0.7)}, steps=steps)
    home.scan()
    assert served_usd(run) == 2.4
    assert home.ledger_usd() == pytest.approx(2.4, abs=0.05)
