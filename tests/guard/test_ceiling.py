"""A limit is a ceiling: under every login, at every price, and when a request is killed."""

import subprocess

import pytest

from mcp_cost import processes
from mcp_cost.apps.claude_code import ways
from mcp_cost.clock import HOUR_MS, MINUTE_MS, iso
from mcp_cost.ledger import charges
from tests.support.lines import NOON_MS
from tests.support.relay import HEADLESS, Relay

OPUS = "claude-opus-5-5"  # $4 a million in, $20 out, twice that when fast; 128,000 tokens at most.


def under_policy(home, env=HEADLESS, **config):
    home.configure(**config)
    relay = Relay(home, env=env)
    relay.shortens = False
    return relay


def subscriber(home, env=HEADLESS, percent=10, **config):
    home.configure(**{"limits": {"rate_usd_per_min": None}, **config})
    relay = Relay(home, env=env)
    resets = iso(NOON_MS + 3 * HOUR_MS)
    relay.coming["rateLimits"] = [
        {"kind": kind, "percentUsed": percent, "resetsAt": resets}
        for kind in ("five_hour", "seven_day")
    ]
    relay.prompt()
    relay.request(0.01)
    return relay


def use_the_plan(relay, usd, times):
    """The week's share rises with it, as it must for the share to take the dollars' place."""
    for _ in range(times):
        was = relay.reading["rateLimits"]
        relay.coming["rateLimits"] = [
            {**one, "percentUsed": one["percentUsed"] + 0.4} for one in was
        ]
        assert relay.request(usd) is None


def fast_request(relay, usd=4):
    asked = relay.ask(model=OPUS, fast=True)
    if asked.verdict in ("admit", "cap"):
        tokens = min(round(usd / 40e-6), asked.reply.get("cap", 128_000))
        asked.launch().end(tokens * 40e-6, output_tokens=tokens)
    return asked


def paid(home):
    return dict(home.db.execute("SELECT payer, sum(cost) / 1e8 FROM charges GROUP BY 1"))


def test_an_answer_that_cannot_be_shortened_is_held_whole_and_the_stop_names_the_ways_on(home):
    relay = under_policy(home, limits={"session_usd": 2})
    assert relay.spend_until_stopped(0.3) == 5  # A longest answer costs $0.64.
    for way in ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "managed plugin", "/mcp-cost:limit session_usd"):
        assert way in relay.stop


def test_shorter_answers_let_such_work_go_on(home):
    env = {**HEADLESS, "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "30000"}
    assert under_policy(home, env, limits={"session_usd": 2}).spend_until_stopped(0.3) == 6


def test_with_worst_case_off_one_such_request_goes_by_its_likely_cost_and_others_wait(home):
    relay = under_policy(home, limits={"session_usd": 1}, worst_case=False)
    relay.request(0.1)
    first, second = relay.ask(), relay.ask("a")
    assert (first.verdict, second.verdict) == ("admit", "wait")
    first.end(0.1)
    assert second.again().verdict == "admit"


def test_the_dialog_offers_enough_for_a_whole_answer(home):
    asked = under_policy(home, None, limits={"session_usd": 0.5}).ask()
    assert "cannot be shortened" in asked.reply["ask"]["text"]
    assert asked.choose(1).verdict == "admit"


def test_a_request_that_was_not_capped_keeps_no_other_waiting_once_it_is_sent(home):
    home.limit(subagent_usd=0.2)
    relay = Relay(home, env=HEADLESS)
    relay.request(0.01)
    main, small = relay.ask(), relay.ask("a")
    assert (main.verdict, small.verdict) == ("admit", "wait")  # Its cap would reach both.
    main.launch()
    assert small.again().verdict == "cap"


@pytest.mark.parametrize(("fast", "most"), [(False, 50_000), (True, 25_000)])
def test_the_first_fast_request_is_held_at_its_own_price(home, fast, most):
    home.limit(session_usd=1)
    assert 0.8 * most < Relay(home).ask(model=OPUS, fast=fast).reply["cap"] <= most


@pytest.mark.parametrize(("advisor", "verdict"), [(None, "cap"), ("fable", "stop")])
def test_an_advisors_pass_over_the_conversation_is_held(home, advisor, verdict):
    home.limit(session_usd=2.5)
    relay = Relay(home, env=HEADLESS)
    relay.request(0.04, model=OPUS, cache_read_input_tokens=200_000)
    assert relay.ask(model=OPUS, advisor=advisor).verdict == verdict


def test_a_subscribers_fast_mode_is_under_the_default_dollar_limits_and_plan_use_is_not(home):
    relay = subscriber(home)
    use_the_plan(relay, 2, 20)
    while (asked := fast_request(relay)).verdict in ("admit", "cap"):
        pass
    assert "step limit" in asked.reply["refuse"]
    assert paid(home)["plan"] == 40.01
    assert 21 < paid(home)["credits"] <= 25, asked.reply["refuse"]


def test_fast_mode_on_a_model_that_has_none_costs_a_subscriber_nothing(home):
    assert subscriber(home, None).ask(fast=True).verdict == "admit"


def test_a_plans_use_does_not_spend_the_default_day_of_an_api_key(home):
    relay = subscriber(home, limits=dict.fromkeys(("rate_usd_per_min", "step_usd", "session_usd")))
    use_the_plan(relay, 10, 21)
    other = Relay(home, "other", relay.now_ms, {**HEADLESS, "ANTHROPIC_API_KEY": "made-up"})
    assert other.guard.state.payer(other.now_ms) == "api"
    assert other.spend_until_stopped(0.1, most=3) == 3
    assert paid(home)["api"] == pytest.approx(0.3)


@pytest.mark.parametrize("percent", [10, 100])
def test_a_person_is_asked_once_before_paid_extra_usage(home, percent):
    relay = subscriber(home, None, percent)
    asked = relay.ask(model=OPUS, fast=percent < 100)
    assert "paid extra usage" in asked.reply["ask"]["text"]
    assert "Stopped before paid extra usage" in asked.choose(0).reply["refuse"]
    relay.prompt()
    asked = relay.ask(model=OPUS, fast=percent < 100).choose(1)
    assert asked.verdict == "admit"
    asked.end(0.1)
    assert relay.ask(model=OPUS, fast=percent < 100).verdict == "admit"


@pytest.mark.parametrize("ends", ["killed", "with its last event"])
@pytest.mark.parametrize("later_ms", [1, 3 * HOUR_MS])
def test_a_request_that_is_cut_off_is_charged_its_likely_cost_once(home, ends, later_ms):
    with subprocess.Popen(["sleep", "60"]) as process:
        relay = Relay(home, env=HEADLESS, pid=process.pid)
        relay.prompt_tokens = 200_000
        assert relay.ask(model=OPUS).verdict == "admit"
        if ends != "killed":
            relay.send("SessionEnd")
        process.kill()
    for name in ("next", "another"):
        Relay(home, name, relay.now_ms + later_ms)
    assert [(row.kind, row.cost) for row in charges.select(home.db, "1")] == [("estimate", 10**8)]


def test_an_agent_under_way_keeps_its_place_while_its_tool_runs(home):
    home.limit(session_usd=0.5)
    relay = Relay(home, env=HEADLESS)
    relay.request(0.01)
    for agent in "ab":
        relay.start(agent)
    relay.request(0.05, "a")
    new = relay.ask("b")
    assert new.verdict == "wait"
    assert relay.request(0.05, "a") is None
    relay.send("AgentEnd", agent_id="a")
    assert new.again().verdict == "cap"


@pytest.mark.parametrize("why", ["it is the new one's parent", "it has gone quiet"])
def test_a_new_agent_does_not_wait_for_one_that_may_be_waiting_for_it(home, why):
    home.limit(session_usd=0.5)
    relay = Relay(home, env=HEADLESS)
    relay.start("a")
    relay.request(0.05, "a")
    relay.start("b", agent_id="a" if "parent" in why else None)
    relay.now_ms += 0 if "parent" in why else 3 * MINUTE_MS
    assert relay.ask("b").verdict == "cap"


def test_a_new_agent_that_does_not_fit_does_not_stop_those_under_way(home):
    home.limit(session_usd=0.3)
    relay = Relay(home, env=HEADLESS)
    relay.start("a")
    relay.request(0.025, "a", cache_creation_input_tokens=10_000)
    relay.start("b", bytes=900_000)
    new = relay.ask("b")
    assert new.verdict == "wait"
    assert relay.request(0.01, "a") is None
    relay.send("AgentEnd", agent_id="a")
    assert new.again().verdict == "stop"


def test_the_desktop_app_has_a_person_whoever_provides_its_model():
    assert ways.is_attended({"CLAUDE_CODE_ENTRYPOINT": "claude-desktop-3p"})


def test_a_process_has_one_name_in_every_locale_and_zone(monkeypatch):
    monkeypatch.setattr(processes.os.path, "isdir", lambda _: False)  # As on macOS: no /proc.
    names = []
    for zone in ("Asia/Tokyo", "America/Lima"):
        monkeypatch.setenv("TZ", zone)
        names += processes.lineage(processes.os.getpid())[:1]
    assert len(names) == 2
    assert names[0] == names[1]
