"""What the guard says and enforces as the allowance runs down."""

import shutil

import pytest

from mcp_cost import clock
from mcp_cost.clock import HOUR_MS
from tests.support.lines import MODEL, NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, pace_at, remaining, report, save_state, use, windows


def spawn(relay, n):
    return relay.send("Spawn", tool_use_id=str(n)).get("deny")


def test_the_model_hears_of_each_change_of_mode_once_and_of_a_healthy_start_never(home):
    relay, heard = Relay(home), []
    for used in (10, 39, 45, 55, 66, 68, 82, 83, 95, 2):
        report(relay, used)
        heard += [text.split(":")[1] for text in relay.tool_results()["context"]]
    assert heard == [f" Pace is {mode}" for mode in ("moderate", "low", "critical", "healthy")]


def test_the_pace_is_said_again_after_a_compaction(home):
    relay = Relay(home)
    report(relay, 82)
    said = relay.tool_results()["context"]
    assert "Subagents at once: 1 (enforced)" in said[0]
    relay.send("SessionStart", source="compact")
    assert relay.prompt()["context"] == [said[0].partition("\nAt this pace")[0]]


@pytest.mark.parametrize(("used", "started"), [(70, 5), (71, 1), (91, 0)])
def test_subagents_are_capped_in_low_and_critical_only(home, used, started):
    relay = Relay(home)
    report(relay, used)
    assert [spawn(relay, n) for n in range(5)].count(None) == started


def test_the_cap_is_on_those_running_at_once(home):
    relay = Relay(home)
    report(relay, 82)
    assert spawn(relay, 1) is None
    relay.send("SubagentStart", agent_id="a")
    assert "Only 1 subagent may run at once" in spawn(relay, 2)
    relay.send("AgentEnd", agent_id="a")
    assert spawn(relay, 3) is None


def test_observing_or_pausing_denies_nothing(home):
    paused = Relay(home)
    paused.command("pause")
    home.configure(mode="observe")
    for relay in (paused, Relay(home, OTHER)):
        report(relay, 95)
        assert spawn(relay, 1) is None


def test_neither_a_state_file_nor_a_wiped_store_lifts_a_live_reading(home):
    relay = Relay(home)
    report(relay, 95)
    shutil.rmtree(home.state)
    save_state(home, NOON_MS + 1000, five_hour={"used_percentage": 1})
    assert "No subagent may start" in spawn(relay, 1)


def test_an_idle_sessions_old_figures_do_not_overwrite_newer_ones(home):
    idle, busy = Relay(home), Relay(home, OTHER, NOON_MS + HOUR_MS)
    report(idle, 20)
    report(busy, 90)
    idle.now_ms = busy.now_ms + 1000
    idle.command("status")
    assert "Pace is low" in idle.prompt()["context"][0]
    assert remaining(pace_at(home, idle.now_ms)) == {"short_window": 10}


def test_the_reserve_stops_work_until_the_window_resets(home):
    home.configure(pace={"reserve_percent": 15})
    relay = Relay(home)
    assert [report(relay, used) for used in (84, 85)] == [None, None]
    assert "Stopped to keep 15% of your allowance in reserve" in relay.request(0.01)
    home.configure()
    assert "reserve" in relay.prompt()["refuse"]
    relay.now_ms = NOON_MS + 2 * HOUR_MS
    assert "refuse" not in relay.prompt()


@pytest.mark.parametrize(("now_used", "second"), [(2, None), (93, "in reserve")])
def test_an_old_figure_at_the_reserve_lets_one_request_fetch_a_new_one(home, now_used, second):
    home.configure(pace={"reserve_percent": 10})
    relay = windows(Relay(home), week=93)
    relay.request(0.01)
    assert "in reserve" in relay.prompt()["refuse"]
    relay.now_ms += 8 * HOUR_MS
    assert ("refuse" in (asked := relay.prompt()), asked["context"]) == (False, [])
    assert windows(relay, week=now_used).request(0.01) is None
    refusal = relay.request(0.01)
    assert second in refusal if second else refusal is None


def test_the_command_hooks_tell_the_pace_and_cap_subagents_too(home):
    save_state(home, clock.now_ms(), five_hour={"used_percentage": 95})
    told = home.hook("UserPromptSubmit", prompt="go")["hookSpecificOutput"]["additionalContext"]
    assert told.startswith("mcp-cost: Pace is critical: 5% of the 5-hour window is left.")
    answer = home.hook("PreToolUse", tool_name="Agent", tool_input={}, tool_use_id="1")
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"


@pytest.mark.parametrize(("elsewhere", "own"), [(10, 95), (95, 10)])
def test_a_spawn_that_overtakes_the_first_response_goes_by_the_later_figure(home, elsewhere, own):
    other, relay = Relay(home, OTHER), Relay(home, now_ms=NOON_MS + 1000)
    report(other, elsewhere)
    relay.reading["rateLimits"] = [{**other.reading["rateLimits"][0], "percentUsed": own}]
    assert "No subagent may start" in spawn(relay, 1)


def test_a_guess_is_not_announced_when_a_measurement_is_about_to_come(home):
    use(home, 7_000_000, NOON_MS - 24 * HOUR_MS)
    relay = Relay(home, env={"CLAUDE_PACE_PLAN": "pro"})
    assert relay.prompt()["context"] == []
    report(relay, 5)
    assert "about 11.4% of the weekly window" in relay.tool_results()["context"][0]


def waiting_at_the_reserve(home, used=93, **config):
    home.configure(pace={"reserve_percent": 10, "wait_for_reset": True}, **config)
    relay = Relay(home)
    relay.prompt()
    for figure in range(10, 25):  # Past the preset's $25.
        windows(relay, figure, 30).request(2)
    windows(relay, used, 30).request(0.01)
    return relay, lambda: relay.send("Request", ticket="held", model=MODEL)


@pytest.mark.parametrize("used", [93, 100])
def test_work_waits_at_the_reserve_says_until_when_and_goes_on_after_the_reset(home, used):
    relay, request = waiting_at_the_reserve(home, used)
    assert request()["waiting"] == (
        "Keeping 10% of the 5-hour window in reserve: waiting until 14:00 (in 2h). Esc cancels."
    )
    relay.now_ms = NOON_MS + 2 * HOUR_MS - 501
    assert request()["wait_ms"] == 500
    relay.now_ms += 499
    assert [name for name in ("held", "waiting", "refuse") if name in request()] == ["held"]


def test_where_nothing_can_wait_the_reserve_stops(home):
    assert "in reserve" in waiting_at_the_reserve(home)[0].request(0.01)


def test_an_observer_does_not_wait_at_the_reserve(home):
    relay, request = waiting_at_the_reserve(home, mode="observe")
    assert request()["held"]
    assert "would have stopped to keep 10%" in relay.for_user[-1]
