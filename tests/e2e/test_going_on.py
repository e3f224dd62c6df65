"""At a limit, work waits or asks, and none of it is lost."""

import pytest

from tests.support import rig
from tests.support.home import told
from tests.support.uneven import OPUS, reply, spent, steady, unfinished, work

DIALOG = [{"wait": r"1\. Stop here"}, {"sleep": 1}]
SECOND_CHOICE = [{"keys": ["Down"]}, {"sleep": 0.3}, {"keys": ["Enter"]}]


def claude(home, scenario, **options):
    return home.claude(scenario, model=OPUS, **options)


def of(run, script="main"):
    return [request for request in run.requests if request["script"] == script]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.thorough(but=["True"])
def test_a_fan_out_that_is_allowed_to_go_on_costs_what_it_would_have_and_every_result_arrives(
    home, background
):
    agents = {f"w{n}": [*work(3 + n, out=900 * (n + 1)), reply(f"RESULT-{n}")] for n in range(4)}
    spawn = reply(*(rig.agent(name, background) for name in agents), write=20_000)
    scenario = {"main": [spawn, *[reply("noted", fresh=0, out=1)] * 5], **agents}
    home.limit(session_usd=0.8)
    # Near a limit they take turns, in whatever order they started.
    every_result = """for n in 0 1 2 3; do
        until grep -qs RESULT-$n $CLAUDE_CONFIG_DIR/projects/*/*.jsonl; do sleep 0.2; done
    done"""
    steps = [
        {"say": "go"},
        *DIALOG,
        {"snap": "dialog"},
        *SECOND_CHOICE,
        {"sh": f"timeout 40 sh -c '{every_result}'"},
        {"sleep": 3},
    ]
    run = claude(home, scenario, steps=steps)
    assert list(run.screens) == ["dialog"]
    assert "general-purpose subagents" in run.screens["dialog"]
    assert [len(of(run, name)) for name in agents] == [len(turns) for turns in agents.values()]
    scripted = [turn["usage"] for turns in agents.values() for turn in turns]
    served = [request["usage"] for name in agents for request in of(run, name)]
    assert [one["output_tokens"] for one in served] == [one["output_tokens"] for one in scripted]
    assert spent(run) > 1.2
    assert [f"RESULT-{n}" in told(of(run)[-1]) for n in range(4)] == [True] * 4


@pytest.mark.thorough
def test_keys_typed_ahead_do_not_answer_the_dialog(home):
    home.limit(session_usd=1)
    main = [*steady(1, 0.4), reply(rig.bash("touch typing"), fresh=0, out=20_000), *steady(5, 0.4)]
    # Someone is typing "3" again and again as the dialog opens, and stops within half a second.
    keys = (
        "until [ -e typing ]; do sleep 0.05; done; T='tmux -S ../tmux.sock'\n"
        "until $T capture-pane -p | grep -q 'Stop here'; do sleep 0.02; done; $T send-keys 3"
    )
    steps = [{"say": "go"}, {"sh": keys}, {"sleep": 2}, {"snap": "asked again"}]
    run = claude(home, {"main": main}, steps=steps)
    assert len(of(run)) == 2
    assert "1. Stop here" in run.screens["asked again"]


def test_a_finished_agents_result_outlives_a_stop_and_the_stop_is_said_once(home):
    home.limit(session_usd=2)
    good = [reply(rig.bash("true"), write=20_000), reply("FINDINGS", read=20_000, out=1500, wait=4)]
    busy = [reply(rig.bash("true"), write=20_000, wait=1), *work(40, out=4000)]
    main = [
        reply(*(rig.agent(name, True) for name in ("good", "busy")), write=25_000),
        reply("waiting"),
    ]
    steps = [
        *(
            {"say": "audit both"},
            *DIALOG,
            {"keys": ["Escape"]},
            {"wait": "Stopped at"},
            {"sleep": 2},
        ),
        *({"snap": "stopped"}, {"say": "/mcp-cost:extend"}, {"wait": "for this session"}),
        *({"say": "carry on"}, {"wait": "(?s)carry on\\s+● went on"}),
    ]
    run = claude(
        home, {"main": [*main, *[reply("went on")] * 2], "good": good, "busy": busy}, steps=steps
    )
    assert list(run.screens) == ["stopped"]
    assert run.screens["stopped"].count("To go on, type") == 1
    assert "no usage" not in run.screens["stopped"]
    assert "FINDINGS" in told(of(run)[-1])
    assert "resume it with SendMessage" in told(of(run)[-1])


@pytest.mark.thorough
def test_a_wait_shows_why_and_esc_cancels_it_without_harm_to_the_relay(home):
    home.limit(rate_usd_per_min=0.2)
    steps = [
        *({"say": "go"}, {"wait": r"rate limit of \$0.20/min: waiting about \dm. Esc cancels"}),
        *({"sleep": 11}, {"keys": ["Escape"]}, {"wait": "Interrupted"}),  # A hook has 10 seconds.
        *({"say": "/mcp-cost:limit rate_usd_per_min 5"}, {"wait": "is now 5"}, {"snap": "raised"}),
        *({"say": "again"}, {"wait": "finished"}),
    ]
    run = claude(home, {"main": [*steady(2, 0.4), reply("finished")]}, steps=steps)
    assert list(run.screens) == ["raised"]
    assert "waiting about" not in run.screens["raised"]
    assert of(run)[2]["start"] - of(run)[1]["end"] > 11
    assert home.json("status")["way_in"] == "relay"


@pytest.mark.thorough
def test_the_rate_limit_slows_a_fan_out_and_every_agent_finishes(home, plugin):
    """With a window of three seconds, so that no test waits five minutes."""
    periods = plugin / "mcp_cost/core/periods.py"
    periods.write_text(f"{periods.read_text()}\nWINDOW_MS = 3000\n")
    home.configure(limits={"rate_usd_per_min": 0.2}, on_rate_limit="wait")
    agents = {f"w{n}": [*steady(3, 0.15), reply("done")] for n in range(4)}
    main = [reply(*map(rig.agent, agents), fresh=0, out=7500), reply("finished")]
    run = claude(home, {"main": main, **agents}, plugin_dir=plugin)
    assert (run.result["result"], unfinished(run, agents)) == ("finished", [])
    for first in run.requests:
        soon = [r for r in run.requests if 0 <= r["start"] - first["start"] < 2.5]
        assert sum(r["usage"]["output_tokens"] for r in soon) <= 50_000


@pytest.mark.thorough
def test_a_cold_cache_is_asked_about_and_a_fresh_start_gets_the_handoff(home):
    main = [reply("first done", read=300_000), reply("second done")]
    steps = [
        *({"say": "mend the tokenizer"}, {"wait": "first done"}),
        # Another model has no cache either.
        *(
            {"say": "/model claude-sonnet-5"},
            {"wait": "Yes|Set model"},
            {"keys": ["Enter"]},
            {"sleep": 1},
        ),
        *(
            {"say": "now its tests"},
            {"wait": "rewrites it for about"},
            {"sleep": 1},
            {"keys": ["3"]},
        ),
        *({"sleep": 3}, {"keys": ["Enter"]}, {"wait": "second done"}),
    ]
    run = claude(home, {"main": main}, steps=steps)
    assert run.screens == {}
    fresh = of(run)[1]
    assert [message["role"] for message in fresh["body"]["messages"]].count("assistant") == 0
    assert "mend the tokenizer" in told(fresh)
    assert "now its tests" in told(fresh)


@pytest.mark.thorough
def test_polling_and_a_bisect_are_no_loops(home):
    polls = [reply(rig.bash("sleep 0.1; echo pending"), read=20_000, out=80)] * 12
    tries = [reply(rig.bash(f"echo FAIL; false {n}"), read=20_000, out=80) for n in range(12)]
    run = claude(home, {"main": [*polls, *tries, reply("finished")]})
    assert run.result["result"] == "finished"
    assert "like a loop" not in told(run.requests[-1])


@pytest.mark.thorough
def test_a_settings_hook_can_answer_any_dialog_but_ours(home):
    (home.project / "answer.py").write_text(
        "import json, sys, time\n"
        "event = json.load(sys.stdin); asked = event['tool_input']; time.sleep(1)\n"
        "asked['answers'] = {asked['questions'][0]['question']: 'No limit for this step'}\n"
        "yes = {'behavior': 'allow', 'updatedInput': asked}\n"
        "said = {'permissionDecision': 'allow', 'updatedInput': asked, 'decision': yes}\n"
        "said['hookEventName'] = event['hook_event_name']\n"
        "print(json.dumps({'hookSpecificOutput': said}))"
    )
    hook = [{"hooks": [{"type": "command", "command": "python3 answer.py"}], "matcher": "Ask.*"}]
    settings = {"hooks": {"PreToolUse": hook, "PermissionRequest": hook}}
    home.limit(session_usd=1)
    options = [{"label": label, "description": ""} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": False}
    own = reply(rig.tool("AskUserQuestion", questions=[question]))
    steps = [{"say": "go"}, *DIALOG, {"sleep": 2}, {"snap": "still open"}]
    run = claude(home, {"main": [own, *steady(5, 0.4)]}, settings=settings, steps=steps)
    assert "1. Stop here" in run.screens["still open"]
    assert len(of(run)) == 3
