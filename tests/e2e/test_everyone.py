"""A limit holds in the real Claude Code under each kind of login and fault, by default."""

import shutil

import pytest

from tests.support import rig
from tests.support.home import REPO
from tests.support.uneven import OPUS, reply, spent, steady, unfinished, work

TEAM = {
    "ANTHROPIC_API_KEY": "",
    "CLAUDE_CODE_OAUTH_TOKEN": "made-up-token",
    "CLAUDE_CODE_SUBSCRIPTION_TYPE": "team",
}
NO_PYTHON = {"MCP_COST_PYTHON": "/bin/false"}


def fan_out(count, turns):
    agents = {f"w{n}": turns for n in range(count)}
    plan = reply(*map(rig.agent, agents), write=20_000, out=2000)
    return {"main": [plan, reply("finished")], **agents}, agents


def long_answers(count):
    long = reply(rig.bash("echo long"), read=15_000, write=500, out=64_000, wait=1)
    return fan_out(count, [*work(1, 12_000), long, *work(1, 80_000), reply("done")])[0]


def test_under_a_team_login_whole_answers_are_held_and_the_relay_stays(home):
    home.limit(session_usd=5)
    run = home.claude(long_answers(6), model=OPUS, env=TEAM)
    assert 2 < spent(run) <= 5
    assert "CLAUDE_CODE_MAX_OUTPUT_TOKENS" in run.result["result"]
    assert home.json("status")["way_in"] == "relay"


@pytest.mark.parametrize(("limits", "compacts"), [({"session_usd": 3}, False), ({}, True)])
def test_under_a_team_login_a_compaction_is_held_too(home, limits, compacts):
    home.configure(limits=limits)
    script = [reply(rig.bash("true"), read=190_000), reply("finished", write=20_000)]
    scenario = {"main": [*work(1), *script], "compact": [reply("summary", write=190_000)]}
    env = {**TEAM, "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}
    run = home.claude(scenario, model=OPUS, env=env)
    assert ("compact" in run.scripts, run.result["result"] == "finished") == (compacts, compacts)
    assert home.json("report")["totals"]["usd"] == pytest.approx(spent(run), abs=0.001)


def test_with_command_hooks_alone_a_limit_is_passed_by_one_response_at_most(home):
    home.limit(session_usd=3)
    run = home.claude(long_answers(6), model=OPUS, version=rig.OLDER[1])
    assert 2 < spent(run) <= 3 + 1.3
    assert home.cli("log").stdout.count("agents take turns") == 1


@pytest.mark.thorough
def test_with_command_hooks_alone_web_searches_count_at_once(home):
    home.limit(session_usd=1)
    searches = [rig.tool("WebSearch", query=f"topic {n}") for n in range(10)]
    found = [reply("found", fresh=30_000, out=1500, searches=3)] * 40
    scenario = {"main": [reply(*searches, write=20_000)] * 4, "side": found}
    run = home.claude(scenario, model=OPUS, version=rig.OLDER[0], allow="WebSearch")
    assert 0.4 < spent(run) <= 1.2
    assert home.json("report")["totals"]["usd"] == pytest.approx(spent(run), abs=0.1)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options", [{"version": rig.OLDER[1]}, {"env": TEAM}], ids=["hooks", "team"]
)
def test_agents_that_must_take_turns_all_finish(home, options):
    home.limit(session_usd=4)
    scenario, agents = fan_out(4, [*work(2, 12_000), reply("done")])
    run = home.claude(scenario, model=OPUS, **options)
    assert (unfinished(run, agents), run.result["result"]) == ([], "finished")


@pytest.mark.thorough
def test_the_first_fast_request_is_capped_at_its_own_price(home):
    home.limit(session_usd=1)
    long = reply("a long answer", write=15_000, out=128_000)
    long["usage"]["speed"] = "fast"
    env = {"CLAUDE_CODE_SKIP_FAST_MODE_ORG_CHECK": "1"}
    run = home.claude({"main": [long]}, "--settings", '{"fastMode": true}', model=OPUS, env=env)
    assert run.requests[0]["body"]["speed"] == "fast"
    assert 0.3 < 2 * spent(run) <= 1


@pytest.mark.parametrize("signal", ["TERM", pytest.param("KILL", marks=pytest.mark.thorough)])
def test_a_request_that_a_signal_cuts_off_is_an_estimated_charge(home, signal):
    stream = "--output-format stream-json --verbose --include-partial-messages"
    script = (
        f"claude -p go --plugin-dir {REPO} --model {OPUS} {stream} > ../out &\n"
        'until grep -qs "under way" ../out || ! kill -0 $!; do sleep 0.1; done\n'
        f"kill -{signal} $!; wait"
    )
    home.claude({"main": [reply("under way", out=1, tail=60)]}, program=["sh", "-c", script])
    home.cli("report")
    [(kind, usd)] = home.db.execute("SELECT kind, cost / 1e8 FROM charges")
    assert kind == "estimate"
    assert 0.03 < usd < 0.3  # Its bound was $2.70.


@pytest.mark.thorough
def test_a_run_that_ends_between_requests_is_charged_no_estimate(home):
    run = home.claude({"main": work(5)}, "--max-turns", "2", model=OPUS)
    assert home.json("report")["totals"]["usd"] == pytest.approx(spent(run), abs=0.001)


@pytest.mark.parametrize(
    "form",
    ["text", *(pytest.param(f, marks=pytest.mark.thorough) for f in ("json", "stream-json"))],
)
def test_with_nobody_there_a_broken_guard_stops_the_work_and_says_so(home, form):
    run = home.claude({"main": work(3)}, "--output-format", form, "--verbose", env=NO_PYTHON)
    assert (run.requests, "limits cannot be checked" in run.stdout) == ([], True)
    assert "The guard could not run" in home.cli("doctor").stdout


def test_a_person_is_asked_once_whether_to_go_on_without_the_guard(home):
    yes = [
        {"wait": r"2\. Go on unchecked"},
        {"keys": ["Down"]},
        {"sleep": 0.3},
        {"keys": ["Enter"]},
    ]
    steps = [{"say": "go"}, *yes, {"wait": "first done"}, {"say": "more"}, {"wait": "second done"}]
    script = [*work(2), reply("first done"), reply("second done")]
    run = home.claude({"main": script}, model=OPUS, env=NO_PYTHON, steps=steps)
    assert run.scripts.count("main") == 4


def test_the_command_hooks_take_over_from_a_module_that_is_unloaded(home):
    home.limit(session_usd=2)
    plugin = home.root / "plugin"
    for name in (".claude-plugin", "hooks", "mcp_cost"):
        shutil.copytree(REPO / name, plugin / name)
    unload = f"sed -i '/\"modules\"/d' {plugin}/hooks/hooks.json"
    steps = [{"say": "go"}, {"wait": "first done"}, {"sh": unload}, {"say": "/reload-plugins"}]
    steps += [{"wait": "Reloaded"}, {"sleep": 1}, {"say": "more"}, {"wait": "Stopped at"}]
    script = [*steady(2, 0.4), reply("first done", out=1), *steady(9, 0.4)]
    run = home.claude({"main": script}, model=OPUS, plugin_dir=plugin, steps=steps)
    assert 1.5 < spent(run) <= 2
