"""The `save` options in the real Claude Code, with the API billing by the prompt cache's rules."""

import pytest

from tests.support import paused, rig
from tests.support.subscription import OAUTH, headers


@pytest.fixture
def hasty(plugin):
    """A copy of the plugin that refreshes after a second, and not after 4.5 or 59 minutes."""
    for name, waits in (
        ("cache", ("270 * SECOND_MS", "59 * MINUTE_MS")),
        ("keeper", ("5 * SECOND_MS",)),
    ):
        path = plugin / f"mcp_cost/features/save/{name}.py"
        source = path.read_text()
        for wait in waits:
            assert source.count(wait) == 1
            source = source.replace(wait, "SECOND_MS")
        path.write_text(source)
    return plugin


def work(home, script, plugin, **options):
    """With a context of about 150,000 tokens."""
    brief = home.root / "brief.txt"
    brief.write_text("plain words of a long brief " * 20_000)
    args = ("--append-system-prompt-file", brief)
    return home.claude(script, *args, model=paused.OPUS, plugin_dir=plugin, cache=True, **options)


def test_a_pause_gets_its_refreshes_and_each_is_booked_once(home, hasty):
    home.configure(save={"cache": True})
    run = work(home, {"main": [rig.turn(rig.bash("true; sleep 6")), rig.turn("done")]}, hasty)
    assert run.scripts == ["main", "ping", "ping", "main"]
    first, *refreshes, last = run.requests
    for refresh in refreshes:
        assert refresh["usage"]["cache_read_input_tokens"] > 140_000
        assert refresh["usage"]["output_tokens"] == 1
    assert len(last["body"]["messages"]) == len(first["body"]["messages"]) + 2
    assert home.json("report")["totals"]["usd"] == pytest.approx(paused.served_usd(run), abs=1e-4)
    assert home.json("save")["actual"]["refreshes"]["wasted"]["count"] == 2


@pytest.mark.thorough
def test_a_refresh_that_could_pass_a_limit_is_skipped_and_the_work_goes_on(home, hasty):
    home.configure(save={"cache": True}, limits={"session_usd": 1.2}, worst_case=False)
    run = work(home, {"main": [rig.turn(rig.bash("true; sleep 3")), rig.turn("done")]}, hasty)
    assert (run.scripts, run.result["result"]) == (["main", "main"], "done")


@pytest.mark.parametrize(("used", "after"), [(0.7, ["ping", "ping", "main"]), (0.85, [])])
@pytest.mark.thorough
def test_no_refresh_is_sent_at_the_reserve(home, hasty, used, after):
    home.configure(save={"cache": True}, pace={"reserve_percent": 20})
    main = [rig.turn(rig.bash("true; sleep 6"), headers=headers(used)), rig.turn("done")]
    assert work(home, {"main": main}, hasty, env=OAUTH).scripts == ["main", *after]


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.thorough
def test_no_refresh_is_sent_in_a_stopped_session(home, hasty, stopped):
    """Stopped as a loop, since a spent limit would rule the refresh out by itself."""
    home.configure(save={"cache": True}, on_limit="stop")
    main = [rig.turn(rig.bash("cat missing"))] * (30 if stopped else 1) + [rig.turn("finished")]
    steps = [{"say": "go"}, {"wait": "Stopped a loop" if stopped else "● finished"}, {"sleep": 5}]
    run = work(home, {"main": main}, hasty, steps=steps)
    assert run.screens == {}
    assert [name for name in run.scripts if name != "side"][-1] == ("main" if stopped else "ping")


def test_the_lifetime_and_the_point_of_compaction_reach_claude_code(home, plugin):
    paused.write(home, paused.with_pauses(2400))
    home.scan()
    home.configure(save={"cache": True, "compact_at": 70_000})
    script = {"main": [paused.wordy(n) for n in range(11)] + [rig.turn("done")]}
    script["compact"] = [rig.turn("<summary>What was done.</summary>")]
    run = home.claude(script, model=paused.OPUS, plugin_dir=plugin, cache=True)
    assert run.result["result"] == "done"
    main = [request["usage"] for request in run.requests if request["script"] == "main"]
    assert main[0]["cache_creation"]["ephemeral_1h_input_tokens"] > 0
    largest = max(u["cache_read_input_tokens"] + u["cache_creation_input_tokens"] for u in main)
    assert (run.scripts.count("compact"), 60_000 < largest < 75_000) == (1, True)


@pytest.mark.thorough
def test_with_the_options_off_inherited_choices_go_and_the_users_own_stay(home):
    inherited = {"MCP_COST_CHOSEN": "1h,233000", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "233000"}
    script = {"main": [rig.turn(rig.bash("env > seen"))]}
    home.claude(script, env={**inherited, "CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"})
    seen = (home.project / "seen").read_text()
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL=5m" in seen
    assert "CLAUDE_CODE_AUTO_COMPACT_WINDOW" not in seen
