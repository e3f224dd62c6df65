"""A limit holds when costs are uneven, and good work finishes under it."""

import json

import pytest

from tests.support import rig, uneven
from tests.support.home import told
from tests.support.simulation.work import work_of
from tests.support.uneven import OPUS, reply, spent, steady, unfinished, work


def claude(home, scenario, *args, **options):
    return home.claude(
        scenario, *args, **{"model": OPUS, "allow": "Bash,Agent,Read,WebSearch", **options}
    )


@pytest.mark.parametrize("mode", ["enforce", "off"])
def test_one_long_answer_is_cut_at_the_limit_and_its_last_tool_call_never_runs(home, mode):
    home.configure(mode=mode, limits={"session_usd": 1})
    calls = rig.bash("touch whole"), rig.bash("touch cut")
    long = reply(*calls, read=26_000, write=500, out=128_000, whole=True)
    run = claude(home, {"main": [*work(4), long]})
    assert (home.project / "whole").exists()
    assert (home.project / "cut").exists() == (spent(run) > 2.5) == (mode == "off")
    if mode == "enforce":
        assert 0.8 < spent(run) <= 1  # The rest was held for a cache miss.
        assert "The last answer was cut short" in run.result["result"]
        assert (run.result["stop_reason"], run.result["is_error"]) == ("stop_sequence", False)


def test_parallel_long_answers_share_what_is_left(home):
    home.limit(session_usd=3)
    assert 1.5 < spent(claude(home, uneven.parallel_long_answers(8))) <= 3


@pytest.mark.parametrize(("loop", "limit"), [("main", 0.25), ("sub", 0.35)])
@pytest.mark.thorough
def test_tool_results_count_before_they_are_sent(home, loop, limit):
    home.limit(session_usd=limit)
    wordy = [rig.bash(f"yes 'words of part {n}' | head -c 24000 | tr '\\n' ' '") for n in range(7)]
    scenario = {"main": [reply(rig.agent("sub"))], loop: [*work(3), reply(*wordy), *work(5)]}
    run = claude(home, scenario, cache=True)
    assert run.scripts[-4:] == [loop] * 4
    assert len(run.requests) == 4 + (loop == "sub")
    assert spent(run) <= limit


@pytest.mark.parametrize("worst_case", [False, True])
@pytest.mark.thorough
def test_a_surprise_cache_miss_passes_the_limit_unless_worst_case_is_set(home, worst_case):
    home.configure(limits={"session_usd": 0.6}, worst_case=worst_case)
    main = [reply(rig.bash("true"), read=150_000), reply("missed", write=150_000)]
    run = claude(home, {"main": main})
    assert (len(run.requests), spent(run) <= 0.6) == ((1, True) if worst_case else (2, False))


@pytest.mark.thorough
def test_a_stop_gives_what_was_served_to_every_agent(home):
    home.limit(session_usd=1)
    agents = {"slow": [reply("done", fresh=0, out=5000, wait=3)], "busy": steady(9, 0.2)}
    run = claude(home, {"main": [reply(*map(rig.agent, agents), fresh=0, out=5000)], **agents})
    assert f"${spent(run):.2f} of $1.00" in run.result["result"]


def test_web_searches_wait_for_each_other(home):
    home.limit(session_usd=1)
    assert 0.6 < spent(claude(home, uneven.web_searches())) <= 1


@pytest.mark.thorough
def test_a_compaction_that_would_pass_the_limit_does_not_start(home):
    home.configure(limits={"session_usd": 0.55}, worst_case=False)
    growing = [
        reply(rig.bash(f"echo {n}"), read=100_000 + 10_000 * n, write=3000) for n in range(10)
    ]
    summary = reply("<summary>s</summary>", read=180_000, out=16_000)
    scenario = {"main": [*growing, *work(30)], "compact": [summary] * 3}
    run = claude(home, scenario, env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"})
    assert 0.3 < spent(run) <= 0.55


@pytest.mark.thorough
def test_ten_screenshots_do_not_take_the_relay_down(home):
    home.limit(session_usd=1)
    reads = [uneven.screenshot(home.project / f"{n}.png") for n in range(10)]
    agents = {f"w{n}": steady(12, 0.15) for n in range(8)}
    main = [reply(*reads, out=7500), reply(*map(rig.agent, agents), out=7500)]
    assert 0.6 < spent(claude(home, {"main": main, **agents})) <= 1
    assert home.json("status")["way_in"] == "relay"


@pytest.mark.thorough
def test_teammates_in_panes_spend_from_their_leads_budget(home):
    home.limit(session_usd=1)
    mates = {f"t{n}": steady(9, 0.2) for n in range(2)}
    lead = [
        reply(*(rig.agent(n, name=n, team_name="x") for n in mates), out=5000),
        reply("waiting"),
    ]
    both = "[ $(grep -ls 'Stopped at' $CLAUDE_CONFIG_DIR/projects/*/*.jsonl | wc -l) -ge 2 ]"
    steps = [{"say": "go"}, {"sh": f"for n in $(seq 60); do {both} && break; sleep 0.5; done"}]
    run = claude(
        home,
        {"main": lead, **mates},
        *("--teammate-mode", "tmux"),
        env={"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"},
        settings={"permissions": {"allow": ["Bash"]}},
        steps=steps,
    )
    assert 0.5 < spent(run) <= 1


def test_another_plugins_model_calls_are_gated(home):
    home.limit(session_usd=1)
    options = json.dumps({"model": OPUS, "prompt": "more", "maxTokens": 32000})
    call = f"$.model.complete({options}).catch(() => {{}})"
    hook = f"async ($, e, next) => {{ for (let n = 0; n < 5; n++) await {call}; return next(e) }}"
    chatty = home.other_plugin(f"on('turn.complete', {hook})")
    scenario = {"main": [reply("done")], "side": [reply("more", fresh=0, out=20_000)] * 9}
    run = claude(home, scenario, "--plugin-dir", chatty)
    assert 0.8 < spent(run) <= 1


@pytest.mark.parametrize(
    "call",
    [
        "fork({ prompt: 'more' })",
        f"classify('words '.repeat(5000), ['a', 'b'], {{ model: '{OPUS}' }})",
    ],
    ids=["fork", "classify"],
)
@pytest.mark.thorough
def test_another_plugins_forks_and_classifications_are_gated(home, call):
    home.limit(session_usd=0.5)
    calls = f"for (let n = 0; n < 20; n++) await $.model.{call}.catch(() => {{}})"
    chatty = home.other_plugin(
        f"on('turn.complete', async ($, e, next) => {{ {calls}; return next(e) }})"
    )
    answers = [reply("a", fresh=7500, out=10) if "classify" in call else reply("a", out=3000)] * 20
    run = claude(home, {"main": [reply("done"), *answers], "side": answers}, "--plugin-dir", chatty)
    assert 0.3 < spent(run) <= 0.5


@pytest.mark.parametrize("kind", ["fork", "btw", "compaction"])
def test_a_cut_answer_that_claude_code_retries_unseen_stays_within_the_limit(home, kind):
    home.limit(session_usd=4)
    endless = [reply("<summary>s", out=200_000)] * 9
    first, args, options = [reply("done")], (), {}
    if kind == "fork":
        hook = "async ($, e, next) => (await $.model.fork({ prompt: 'more' }), next(e))"
        args = ("--plugin-dir", home.other_plugin(f"on('turn.complete', {hook})"))
    elif kind == "btw":
        steps = [{"say": "go"}, {"wait": "● done"}, {"say": "/btw why?"}, {"wait": "cut off"}]
        options = {"steps": steps}
    else:
        first = [*work(3), reply(rig.bash("true"), read=180_000)]
        options = {"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}}
    scenario = {"main": [*first, *endless], "side": endless, "compact": endless}
    run = claude(home, scenario, *args, **options)
    assert spent(run) <= 4
    assert sum(r["usage"]["output_tokens"] > 16_000 for r in run.requests) >= 4


@pytest.mark.thorough
def test_a_resumed_subagent_is_not_a_new_spawn(home):
    home.limit(subagents_per_step=1)
    again = rig.tool("SendMessage", to="first", message="go on", summary="go on")
    main = [reply(rig.agent("first", name="first")), reply(again), reply(rig.agent("second"))]
    run = claude(home, {"main": main, "first": [reply("done"), reply("done again")]})
    assert (run.scripts.count("first"), run.scripts.count("second")) == (2, 0)


def test_cheap_work_after_a_long_answer_finishes(home):
    home.limit(session_usd=5)
    assert claude(home, uneven.cheap_work_after_a_long_answer()).result["result"] == "finished"


@pytest.mark.thorough
def test_small_subagents_after_a_long_plan_all_finish(home):
    turns = [reply(rig.bash("true"), write=12_000, wait=1), reply("done", read=12_000, write=800)]
    agents = {f"w{n}": turns for n in range(12)}
    plan = reply(*map(rig.agent, agents), write=25_000, out=64_000)
    assert unfinished(claude(home, {"main": [plan], **agents}), agents) == []


@pytest.mark.thorough
def test_an_older_model_beside_a_capped_one_is_never_sent_a_cap_that_it_rejects(home):
    home.limit(session_usd=0.8)
    agents = {name: [*work(6, 12_000, wait=0.1), reply("done")] for name in ("old", "new")}
    main = [*work(1), reply(rig.agent("old", model="haiku"), rig.agent("new"))]
    env = {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "claude-haiku-4-5"}
    run = claude(home, {"main": main, **agents}, env=env)
    assert unfinished(run, agents) == []
    assert {r["body"]["max_tokens"] for r in run.requests if r["script"] == "old"} == {32_000}
    assert max(r["body"]["max_tokens"] for r in run.requests if r["script"] == "new") < 40_000


def test_the_users_own_body_is_kept_and_no_cap_reaches_what_the_session_starts(home):
    home.limit(session_usd=1)
    own = json.dumps({"service_tier": "auto"})
    # The slow subagent's request is still capped when the other one's command runs.
    scenario = {
        "main": [reply(rig.agent("slow"), rig.agent("quick"))],
        "slow": [reply("done", wait=3)],
        "quick": [reply(rig.bash("printenv CLAUDE_CODE_EXTRA_BODY > seen"), out=10)],
    }
    run = claude(home, scenario, model="claude-sonnet-5", env={"CLAUDE_CODE_EXTRA_BODY": own})
    assert {r["body"]["service_tier"] for r in run.requests} == {"auto"}
    assert next(r for r in run.requests if r["script"] == "slow")["body"]["max_tokens"] < 64_000
    assert (home.project / "seen").read_text().strip() == own


@pytest.mark.thorough
def test_a_killed_sessions_holds_do_not_block_the_next(home):
    home.limit(day_usd=2)
    kill = "until [ -e started ]; do sleep 0.1; done; sleep 1; kill -9 $(cat started)"
    main = [reply(rig.bash("echo $CLAUDE_PID > started")), reply("never", fresh=0, out=0, wait=60)]
    killed = claude(home, {"main": main}, also=[kill])
    assert (killed.returncode, home.db.execute("SELECT count(*) FROM holds").fetchone()) == (
        -9,
        (1,),
    )
    run = claude(home, {"main": [*work(3), reply("finished")]}, timeout=30)
    assert run.result["result"] == "finished"


@pytest.mark.parametrize("seed", [2, 40])
@pytest.mark.thorough
def test_a_seed_of_the_simulation(home, seed):
    """The API bills the prompts that Claude Code really sends; the seed gives the rest."""
    given = work_of(seed, most_loops=8, most_sessions=1)
    home.limit(day_usd=given.limits["day_usd"])
    main, *agents = given.jobs[0].loops

    def script(loop):
        prints = (
            f"yes {n} | head -c {3 * turn.result} | tr '\\n' ' '"
            for n, turn in enumerate(loop.turns)
        )
        return [
            reply(rig.bash(command), out=turn.output)
            for command, turn in zip(prints, loop.turns, strict=True)
        ]

    spawns = [rig.agent(loop.agent, model=loop.model.split("-")[1]) for loop in agents]
    scenario = {loop.agent: script(loop) for loop in agents}
    scenario["main"] = [reply(*spawns or ["alone"]), *script(main)]
    env = {
        f"ANTHROPIC_DEFAULT_{loop.model.split('-')[1].upper()}_MODEL": loop.model for loop in agents
    }
    run = claude(home, scenario, model=main.model, env=env, cache=True)
    assert 0.5 < spent(run) / given.limits["day_usd"] <= 1
    assert "daily limit" in run.result["result"]
    assert all(request["usage"] for request in run.requests), told(run.requests[-1])[-500:]
