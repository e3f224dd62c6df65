"""Pace, handoffs and the status line in the real Claude Code."""

import sys
import time

import pytest

from tests.support import rig
from tests.support.home import REPO, TOOL, Home, costing, runaway, served_usd, told, tool_result
from tests.support.subscription import OAUTH, headers

FOUR = [f"w{n}" for n in range(4)]


def test_at_82_percent_pace_is_low_and_measured_said_once_and_one_spawn_of_four_starts(home):
    at_82 = {"headers": headers(0.82)}
    main = [
        rig.turn(rig.tool(f"{TOOL}pace"), **at_82),
        rig.turn(*map(rig.agent, FOUR), **at_82),
        rig.turn("done", **at_82),
    ]
    agents = {name: [rig.turn("done", wait=1, **at_82)] for name in FOUR}
    run = home.claude({"main": main, **agents}, env=OAUTH, server=True)
    answer = tool_result(run.requests[1])
    assert (answer["mode"], answer["signal_quality"]) == ("low", "measured")
    assert answer["windows"]["short_window"]["remaining_percentage"] == 18
    assert len([script for script in run.scripts if script in FOUR]) == 1
    assert told(run.requests[-1]).count("mcp-cost: Pace is low") == 1


@pytest.mark.thorough
def test_spawns_that_overtake_the_very_first_response_are_capped_too(home):
    at_82 = {"headers": headers(0.82)}
    agents = {name: [rig.turn("done", wait=1, **at_82)] for name in FOUR}
    main = [rig.turn(*map(rig.agent, FOUR), tail=1, **at_82)]
    run = home.claude({"main": main, **agents}, env=OAUTH)
    assert len([script for script in run.scripts if script in FOUR]) == 1


@pytest.mark.thorough
def test_the_reserve_stops_the_next_request(home):
    home.configure(pace={"reserve_percent": 10})
    main = [
        costing(0.01, rig.bash(f"echo {n}"), headers=headers(n / 100)) for n in (20, 89, 90, 91)
    ]
    run = home.claude({"main": main}, env=OAUTH)
    assert len(run.requests) == 3
    assert "mcp-cost: " not in told(run.requests[1])
    assert "in reserve" in run.result["result"]


def test_a_subscribers_long_job_finishes_and_a_runaway_stops_at_its_share_of_the_week(home):
    def job(points):
        costs = [1.2, 0.4, 1.25, 1.25, 1.1] * 5  # $26, past the preset's step and rate limits.
        weeks = [20 + int(points * sum(costs[:n])) for n in range(len(costs))]
        return weeks, [
            rig.turn(
                rig.bash(f"echo {n}"),
                usage={"input_tokens": 0, "output_tokens": round(usd * 50_000)},
                headers=headers(n / 100, week / 100),
            )
            for n, (usd, week) in enumerate(zip(costs, weeks))
        ]

    options = {"env": OAUTH, "model": "claude-opus-5-6"}  # At $20 a million, twice `costing`'s.
    run = home.claude({"main": [*job(0.15)[1], rig.turn("finished")]}, **options)
    assert (run.result["result"], 2 * served_usd(run)) == ("finished", 26)
    weeks, steep = job(2)
    run = Home(home.root / "another").claude({"main": steep}, **options)
    assert 17 <= weeks[len(run.requests)] - 20 <= 23
    assert "of your week used, of 20% allowed" in run.result["result"]


@pytest.mark.thorough
def test_the_presets_dollar_limit_is_back_on_paid_overage(home):
    main = [
        rig.turn(
            rig.bash(f"echo {n}"),
            usage={"input_tokens": 0, "output_tokens": output},
            headers=headers(min(100, 96 + n) / 100, 0.2),
        )
        for n, output in enumerate([62_500, 60_000, 57_500] * 10)
    ]
    home.limit(rate_usd_per_min=None)
    run = home.claude({"main": main}, env=OAUTH, model="claude-opus-5-6")
    # The plan covers those before the fifth, whose figures say that the window is full.
    paid = sum(request["usage"]["output_tokens"] for request in run.requests[5:]) * 20e-6
    assert 22 < paid <= 25
    assert "more work would be paid for" in run.result["result"]


@pytest.mark.thorough
def test_one_accounts_reserve_stops_that_account_alone(home):
    home.configure(pace={"reserve_percent": 10})

    def requests(token, *used):
        figures = headers(*used)
        main = [rig.turn(rig.bash("true"), headers=figures), rig.turn("done", headers=figures)]
        env = {**OAUTH, "CLAUDE_CODE_OAUTH_TOKEN": token}
        return len(home.claude({"main": main}, env=env).requests)

    assert (requests("made-up-token", 0.95), requests("another", 0.05)) == (1, 2)


def test_a_headless_run_waits_at_the_reserve_and_goes_on_after_the_reset(home):
    home.configure(pace={"reserve_percent": 10, "wait_for_reset": True})
    resets = int(time.time()) + 12
    low = {**headers(0.93), "anthropic-ratelimit-unified-5h-reset": resets}
    main = [rig.turn(rig.bash("true"), headers=low), rig.turn("finished", headers=headers(0.01))]
    run = home.claude({"main": main}, env=OAUTH)
    assert run.result["result"] == "finished"
    assert run.requests[1]["start"] >= resets


@pytest.mark.parametrize("version", [rig.PINNED, rig.OLDER[0]])
@pytest.mark.thorough
def test_a_handoff_written_at_a_stop_reaches_the_next_run_only_if_told_to(home, version):
    home.configure(limits={"session_usd": 1}, context={"handoff_headless": True})
    work = [
        rig.turn(
            *(rig.tool("TaskCreate", subject=s, description=s) for s in ("Lexing", "Parsing"))
        ),
        rig.turn(
            rig.tool("TaskUpdate", taskId="1", status="completed"),
            rig.tool("Write", file_path=str(home.project / "lexer.py"), content="pass"),
        ),
    ]
    options = {
        "version": version,
        "allow": "Bash,Write",
        "env": {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"},
    }
    first = home.claude({"main": [*work, *runaway(0.4)]}, prompt="Port the parser", **options)
    assert first.scripts == ["main"] * 4
    home.limit(session_usd=1)
    assert "Port the parser" not in told(home.claude({}, **options).requests[0])
    home.configure(context={"handoff_headless": True})
    second = told(home.claude({}, **options).requests[0])
    wanted = ("<notes>", "Port the parser", "to-dos\\n- Parsing\\n\\n", "changed\\n- lexer.py")
    assert [piece for piece in wanted if piece not in second] == []
    assert list((home.state / "handoffs").iterdir()) == []


@pytest.mark.thorough
def test_a_fresh_start_over_a_cold_cache_clears_and_hands_the_work_over(home):
    main = [rig.turn("ported", usage={"cache_creation_input_tokens": 200_000}), rig.turn("second")]
    steps = [
        *({"say": "Port the parser"}, {"wait": r"(?s)● ported.*\n  mcp-cost: session \$0.50"}),
        *({"say": "/model opus"}, {"wait": "Switch model"}, {"sleep": 0.5}, {"keys": ["Enter"]}),
        *({"wait": "Set model"}, {"say": "And the docs?"}, {"wait": "afresh with a handoff"}),
        *({"sleep": 1}, {"keys": ["3"]}, {"wait": r"(?s)❯ /clear.*❯\sAnd the docs"}),
        *({"keys": ["Enter"]}, {"wait": "● second"}),
    ]
    run = home.claude({"main": main}, steps=steps)
    assert run.screens == {}
    _, fresh = (told(request) for request in run.requests if request["script"] == "main")
    assert ("## Task\\n- Port the parser" in fresh, '"ported"' in fresh) == (True, False)


@pytest.mark.thorough
def test_a_full_context_blocks_prompts_until_compact_or_clear_and_each_line_shows(home):
    home.configure(context={"block": True, "limit": 100_000})
    full = [rig.turn(text, usage={"input_tokens": 80_000}) for text in ("filled", "refilled")]
    install = f"PYTHONPATH={REPO} {sys.executable} -m mcp_cost statusline install"
    exchanges = {
        "Port the parser": r"(?m)^  mcp-cost: session \$0.16 of \$100 . context 80%",
        "blocked": "Stopped this prompt",
        "/compact": "Compacted",
        "again": "refilled",
        "/clear": r"session \$0.00",
        "go on": r"(?s)Claude was given the handoff.*● ok.*active . session",
    }
    steps = [
        step
        for say, wait in exchanges.items()
        for step in ({"say": say}, {"wait": wait, "timeout": 10}, {"sleep": 0.5})
    ]
    steps.insert(9, {"sh": install})
    scenario = {"main": full, "compact": [rig.turn("<summary>Porting.</summary>")]}
    run = home.claude(scenario, steps=[*steps, {"snap": "end"}])
    assert list(run.screens) == ["end"]
    assert "mcp-cost: session" not in run.screens["end"]
    asked = [request for request in run.requests if request["script"] == "main"]
    assert len(asked) == 3
    assert "Port the parser" in told(asked[-1])


@pytest.mark.thorough
def test_without_the_relay_the_status_line_supplies_the_allowance_and_the_total(home):
    home.cli("statusline", "install")
    scenario = {
        "main": [costing(0.5, "done", headers=headers(0.82))],
        "side": [costing(0.25, "title")],
    }
    steps = [{"say": "hello there, please begin"}, {"wait": r"active . week 10%.* 82%.* \$0.75"}]
    run = home.claude(scenario, steps=steps, env=OAUTH, version=rig.OLDER[0])
    assert run.screens == {}
    window = home.json("pace")["windows"]["short_window"]
    assert (window["remaining_percentage"], window["source"]) == (18, "status line")
    assert home.ledger_usd() == pytest.approx(0.75, abs=0.01)
