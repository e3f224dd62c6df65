"""The ladder's first rungs: send whole, send with a lower maximum, or hold back."""

import os
import subprocess

import pytest

from mcp_cost.clock import MINUTE_MS, now_ms
from mcp_cost.guard.metering import CAP_IGNORED_TEXT
from tests.support import lines
from tests.support.relay import HEADLESS, Relay

OLD_MODEL = "claude-haiku-4-5"  # It thinks within a budget of 31,999 tokens.


def headless(home, *session, **options):
    return Relay(home, *session, env={**HEADLESS, **options.pop("env", {})}, **options)


def test_far_from_a_limit_a_request_goes_out_untouched(home):
    assert headless(home).ask().verdict == "admit"


def test_near_one_the_cap_is_what_the_rest_would_buy_and_it_goes_with_the_request(home):
    home.limit(session_usd=1)
    relay = headless(home)
    relay.ask().end(0.3)
    relay.ask().end(0.2)
    asked = relay.ask()
    assert asked.reply["cap"] == 50_000
    assert "cap" not in asked.end(0.01)


@pytest.mark.parametrize(
    "env",
    [
        {"CLAUDE_CODE_EXTRA_BODY": '{"max_tokens": 8000}'},
        {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000"},
    ],
)
def test_a_cap_never_raises_a_maximum_that_the_user_chose(home, env):
    home.limit(session_usd=0.3)
    assert headless(home, env=env).ask().verdict == "admit"


def test_an_answer_that_our_cap_cut_ends_in_our_message(home):
    home.limit(session_usd=0.5)
    relay = headless(home)
    relay.ask().end(0.01)
    relay.ask().end(0.49, "max_tokens")
    assert "The last answer was cut short" in relay.ask().reply["refuse"]


def test_a_cap_that_is_ignored_is_told_once(home):
    home.limit(session_usd=0.5)
    relay = headless(home)
    first, second = relay.ask(), relay.ask("a")
    first.end(0.6)
    second.end(0.6)
    assert relay.for_user.count(CAP_IGNORED_TEXT) == 1


def test_holds_in_flight_make_a_request_wait_and_the_line_keeps_its_order(home):
    home.limit(session_usd=0.5)
    relay = headless(home)
    relay.ask().end(0.01)
    first, second, third = (relay.ask(agent) for agent in "abc")
    assert [one.verdict for one in (first, second, third)] == ["cap", "wait", "wait"]
    assert "waiting for 1 request under way" in third.reply["waiting"]
    assert first.end(0.01)["wake"] == second.ticket
    assert third.again().verdict == "wait"
    assert second.again().verdict == "cap"
    assert second.end(0.01)["wake"] == third.ticket
    assert third.again().verdict == "cap"


def test_a_cancelled_request_leaves_the_line(home):
    home.limit(session_usd=0.5)
    relay = headless(home)
    relay.ask().end(0.01)
    first, second, third = (relay.ask(agent) for agent in "abc")
    second.cancel()
    assert first.end(0.01)["wake"] == third.ticket


def test_an_older_model_waits_until_a_capped_request_has_left_and_is_never_capped(home):
    home.limit(subagent_usd=0.2)
    relay = headless(home)
    relay.ask().end(0.01)
    capped = relay.ask("a")
    assert capped.reply["cap"] == 20_000
    old = relay.ask("b", OLD_MODEL)
    assert old.verdict == "wait"
    capped.launch()
    assert old.again().verdict == "admit"


def test_an_older_model_is_bounded_by_its_own_maximum(home):
    home.limit(session_usd=0.15)
    assert "could cost up to $0.1" in headless(home).ask(model=OLD_MODEL).reply["refuse"]


def test_another_sessions_holds_are_waited_for_until_its_process_dies(home):
    home.limit(day_usd=0.5)
    with subprocess.Popen(["sleep", "60"]) as other:
        try:
            headless(home, "other", pid=other.pid).ask()
            asked = headless(home).ask()
            assert asked.verdict == "wait"
        finally:
            other.kill()
    assert asked.again().verdict == "cap"


def test_a_stop_gives_the_figures_after_what_was_in_flight(home):
    home.limit(session_usd=5)
    relay = headless(home)
    relay.ask().end(0.01)
    slow = relay.ask("slow")
    while (asked := relay.ask()).verdict != "stop" and asked.verdict != "wait":
        asked.end(0.4)
    home.limit(session_usd=4)
    before = asked.again().reply["refuse"]
    slow.end(0.25)
    assert "$4.01 of $4.00" in before
    assert "$4.26 of $4.00" in relay.ask().reply["refuse"]


def test_one_long_answer_does_not_set_the_price_of_the_next(home):
    home.limit(session_usd=1)
    relay = headless(home)
    for usd in (0.01, 0.01, 0.6):
        relay.ask().end(usd)
    assert relay.spend_until_stopped(0.01) == 38


def test_a_new_subagent_is_priced_by_other_subagents_and_not_by_the_plan(home):
    relay = headless(home)
    relay.ask().end(0.6)
    relay.ask("a").end(0.02)
    asked = relay.ask("b")
    assert relay.guard.state.tally.flights[asked.ticket].cost == 2_000_000


def test_a_subagents_pending_results_are_part_of_its_prompt(home):
    home.limit(session_usd=0.3)
    relay = headless(home)
    relay.ask("a").end(0.025, cache_creation_input_tokens=10_000)
    relay.tool_results(("Read", {"file_path": "big"}, "x" * 400_000), agent="a")
    assert "would cost about $0.46" in relay.ask("a").reply["refuse"]


@pytest.mark.parametrize(("worst_case", "verdict"), [(False, "cap"), (True, "stop")])
def test_worst_case_bounds_a_warm_prompt_as_cold(home, worst_case, verdict):
    home.configure(limits={"session_usd": 0.6}, worst_case=worst_case)
    relay = headless(home)
    relay.ask().end(0.08, cache_read_input_tokens=400_000)
    assert relay.ask().verdict == verdict


def test_an_opaque_model_name_goes_by_the_model_that_answers(home):
    arn = "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/abc"
    home.limit(session_usd=0.21)
    relay = headless(home)
    first = relay.ask(model=arn)
    first.fields["model"] = "claude-sonnet-5"
    first.end(0.01)
    assert relay.ask("a", arn).reply["cap"] == 20_000


@pytest.mark.parametrize("kind", ["search", "compaction", "plugin"])
def test_a_side_call_holds_money_until_it_ends(home, kind):
    home.limit(session_usd=0.4)
    relay = headless(home)
    relay.ask().end(0.01)
    call = relay.ask(event="SideCall", kind=kind)
    asked = relay.ask("a")
    assert (call.verdict, asked.verdict) == ("cap", "wait")
    call.cancel()
    assert asked.again().verdict == "cap"


@pytest.mark.parametrize(
    ("limit", "worst_case", "cap"), [(1, False, 16_000), (1, True, None), (0.1, False, None)]
)
def test_a_compaction_needs_room_for_its_retries_only_in_the_worst_case(
    home, limit, worst_case, cap
):
    home.configure(limits={"session_usd": limit}, worst_case=worst_case)
    relay = headless(home)
    relay.ask().end(0.01)
    call = relay.ask(event="SideCall", kind="compaction", continues=True)
    assert (call.verdict, call.reply.get("cap")) == ("cap" if cap else "stop", cap)


def test_another_plugins_call_is_refused_without_stopping_the_session(home):
    home.limit(session_usd=0.4)
    relay = headless(home)
    relay.ask().end(0.01)
    assert relay.ask(event="SideCall", kind="plugin", bytes=3_000_000).verdict == "stop"
    assert relay.ask().verdict == "cap"


def test_a_resumed_subagent_is_not_a_new_spawn(home):
    home.limit(subagents_per_step=1)
    relay = headless(home)
    relay.start("a")
    assert "deny" not in relay.send("Spawn", tool_use_id="again", resume=True)
    assert "the limit is 1" in relay.send("Spawn", tool_use_id="new")["deny"]


def test_the_rate_limit_holds_a_request_until_the_window_has_room(home):
    home.limit(rate_usd_per_min=0.2)
    relay = Relay(home)
    for _ in range(2):
        relay.ask().end(0.4)
        relay.now_ms += MINUTE_MS
    asked = relay.ask()
    assert (
        asked.reply["waiting"] == "At the rate limit of $0.20/min: waiting about 4m. Esc cancels."
    )
    assert "session_usd" in relay.command("status")
    assert asked.again(2 * MINUTE_MS).verdict == "wait"
    assert asked.again(MINUTE_MS + 11_000).verdict == "admit"


def test_a_request_larger_than_the_window_goes_out_alone(home):
    home.limit(rate_usd_per_min=0.02)
    relay = Relay(home)
    relay.ask().end(0.4)
    for _ in range(2):
        asked = relay.ask().again(6 * MINUTE_MS)
        assert asked.verdict == "admit"
        other = relay.ask("a")
        assert other.verdict == "wait"
        other.cancel()
        asked.end(0.4)


def test_a_wait_allows_for_the_cache_going_cold_and_a_runaway_still_meets_the_session_limit(home):
    home.configure(
        limits={"rate_usd_per_min": 0.02, "session_usd": 1}, on_limit="stop", worst_case=False
    )
    relay = Relay(home)
    relay.ask().end(0.08, cache_read_input_tokens=400_000)
    asked = relay.ask()
    assert asked.verdict == "wait"
    assert "session limit" in asked.again(6 * MINUTE_MS).reply["refuse"]


@pytest.mark.parametrize(
    ("config", "env", "verdict"),
    [
        ({"preset": "strict"}, HEADLESS, "wait"),
        ({"limits": {"rate_usd_per_min": 0.5}}, HEADLESS, "stop"),
        ({"limits": {"rate_usd_per_min": 0.5}, "on_rate_limit": "wait"}, HEADLESS, "wait"),
        ({"limits": {"rate_usd_per_min": 0.5}}, {}, "wait"),
        ({"preset": "strict", "on_rate_limit": "stop", "on_limit": "stop"}, {}, "stop"),
    ],
)
def test_who_waits_at_the_rate_limit(home, config, env, verdict):
    limits = {"step_usd": None, "session_output_tokens": None, **config.get("limits", {})}
    home.configure(**{**config, "limits": limits})
    relay = Relay(home, env=env)
    for _ in range(4):
        relay.ask().end(0.6)
    assert relay.ask().verdict == verdict


def test_a_hold_of_the_command_hooks_ends_for_others_once_its_line_is_written(home):
    """Not when its tools end: one of them may be the run that waits."""
    home.limit(month_usd=0.6)
    home.append(lines.response(0.1, now_ms() - 1000))
    home.hook("UserPromptSubmit", {"CLAUDE_PID": str(os.getpid())}, prompt="go")
    other = headless(home, "other", now_ms=now_ms())
    asked = other.ask()
    assert (asked.verdict, asked.again(300).verdict) == ("wait", "wait")
    home.append(lines.response(0.1, other.now_ms))
    assert asked.again(300).verdict == "cap"
    assert home.ledger_usd() == pytest.approx(0.2)
