"""Each limit's rule, with a clock that moves on command."""

import random
import time

import pytest

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS, parse_iso
from mcp_cost.ledger import guards
from tests.support.lines import NOON_MS, prompt, response
from tests.support.relay import HEADLESS, Relay


def test_only_a_persons_prompt_starts_a_new_step(home):
    home.limit(step_usd=1)
    relay = Relay(home)
    relay.prompt()
    assert relay.spend_until_stopped(0.4) == 2
    for origin in ("task-notification", "scheduled-trigger", "peer", "plugin"):
        assert "step limit" in relay.prompt(origin=origin)["refuse"]
    assert "refuse" not in relay.prompt()
    assert relay.spend_until_stopped(0.4) == 2


def test_the_rate_limit_lifts_as_its_window_passes(home):
    home.configure(limits={"rate_usd_per_min": 0.2}, on_rate_limit="stop")
    relay = Relay(home)
    assert relay.spend_until_stopped(0.4) == 2
    relay.now_ms += 4 * MINUTE_MS
    assert "$0.16/min of $0.20/min" in relay.prompt()["refuse"]
    relay.now_ms += 6 * MINUTE_MS
    assert "refuse" not in relay.prompt(origin="scheduled-trigger")


@pytest.mark.parametrize(
    ("key", "resets"),
    [
        ("day_usd", "2026-08-03T15:00:00Z"),
        ("week_usd", "2026-08-09T15:00:00Z"),
        ("month_usd", "2026-08-31T15:00:00Z"),
        ("project_month_usd", "2026-08-31T15:00:00Z"),
    ],
)
def test_calendar_limits_span_sessions_and_reset_at_local_midnight(home, key, resets):
    home.configure(timezone="Asia/Tokyo", limits={key: 1})
    assert Relay(home, "first").spend_until_stopped(0.4) == 2
    late = Relay(home, "second", parse_iso(resets) - MINUTE_MS)
    assert late.spend_until_stopped(0.1) <= 2
    late.now_ms += MINUTE_MS
    assert "refuse" not in late.prompt()


def test_another_project_has_its_own_month(home):
    home.limit(project_month_usd=1)
    Relay(home, "first").spend_until_stopped(0.4)
    home.project = home.root
    assert Relay(home, "second").spend_until_stopped(0.4) == 2


@pytest.mark.parametrize(("day", "hours"), [("2026-03-08", 23), ("2026-11-01", 25)])
@pytest.mark.parametrize("configured", [True, False])
def test_a_day_is_as_long_as_daylight_saving_makes_it(home, monkeypatch, day, hours, configured):
    zone = "America/New_York"
    home.configure(limits={"day_usd": 1}, **({"timezone": zone} if configured else {}))
    monkeypatch.setenv("TZ", "UTC" if configured else zone)
    time.tzset()
    midnight = parse_iso(f"{day}T00:00:00{'-05:00' if hours == 23 else '-04:00'}")
    relay = Relay(home, now_ms=midnight)
    assert relay.spend_until_stopped(0.5) == 2
    relay.now_ms = midnight + hours * HOUR_MS - MINUTE_MS
    assert "refuse" in relay.prompt()
    relay.now_ms += MINUTE_MS
    assert "refuse" not in relay.prompt()


@pytest.mark.parametrize("key", ["session_usd", "step_usd", "day_usd"])
def test_setting_the_clock_back_frees_nothing(home, key):
    home.limit(**{key: 2})
    relay = Relay(home)
    relay.prompt()
    assert relay.spend_until_stopped(0.4, most=2) == 2
    relay.now_ms -= 3 * DAY_MS
    assert relay.spend_until_stopped(0.4) == 3
    assert home.ledger_usd() == 2


@pytest.mark.parametrize(("limits", "requests"), [({}, 30), ({"day_usd": 25}, 25)])
def test_a_subscriber_skips_the_presets_day_limit_but_not_their_own(home, limits, requests):
    others = ["step_usd", "session_usd", "rate_usd_per_min", "session_output_tokens"]
    home.configure(preset="strict", limits={**dict.fromkeys(others), **limits})
    relay = Relay(home)
    relay.reading["rateLimits"] = [{"kind": "five_hour", "percentUsed": 1}]
    assert relay.spend_until_stopped(1, most=30) == requests


def test_output_tokens_are_limited_and_extend_buys_more(home):
    home.limit(session_output_tokens=100_000)
    relay = Relay(home)
    assert relay.spend_until_stopped(0.4) == 2
    assert "80,000 of 100,000 used" in relay.stop
    assert relay.command("extend 1") == "session_output_tokens is 200,000 for this session."
    assert relay.spend_until_stopped(0.4) == 3


def test_a_limit_of_zero_refuses_the_first_request(home):
    home.limit(session_usd=0)
    assert Relay(home).spend_until_stopped(0.4) == 0


def test_one_huge_answer_does_not_refuse_every_later_step(home):
    home.limit(step_usd=1)
    relay = Relay(home)
    relay.request(3)
    relay.prompt()
    assert relay.request(0.1) is None


def test_a_cold_cache_is_priced_before_the_prompt_and_warned_of_once(home):
    relay = Relay(home, env=HEADLESS)
    for _ in range(3):
        relay.request(0.08, cache_read_input_tokens=400_000)
    assert relay.prompt()["context"] == []
    relay.now_ms += 6 * MINUTE_MS
    assert "rewrites it for about $1.00" in relay.prompt()["user"][0]
    assert relay.prompt()["user"] == []
    home.limit(step_usd=0.9)
    assert "the next request would cost about $1.00" in relay.prompt()["refuse"]
    relay.send("SessionStart", source="compact")
    assert "refuse" not in relay.prompt()


def test_one_cache_rewrite_is_not_expected_to_repeat(home):
    home.configure(limits={"session_usd": 1.5}, worst_case=False)
    relay = Relay(home)
    relay.request(0.08, cache_read_input_tokens=400_000)
    relay.request(1, cache_creation_input_tokens=400_000)
    assert relay.request(0.08, cache_read_input_tokens=400_000) is None


def test_fast_mode_is_read_from_claude_codes_total(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    refusals = [relay.request(0.4, model="claude-opus-5-6", output_tokens=10_000) for _ in range(3)]
    assert [bool(refusal) for refusal in refusals] == [False, False, True]
    assert home.db.execute("SELECT sum(fast), count(*) FROM charges").fetchone() == (2, 2)


@pytest.mark.parametrize("together", [False, True])
def test_another_loops_cost_is_not_taken_for_fast_mode(home, together):
    relay, opus = Relay(home), {"model": "claude-opus-5-6"}
    tickets = {agent: relay.begin(agent, **opus)[0] for agent in "ab"}
    relay.total_usd += 0.4 * together
    for agent, ticket in tickets.items():
        relay.end(ticket, 0.2 * (not together), agent, output_tokens=10_000, **opus)
    assert home.ledger_usd() == 0.4


def test_a_stop_ends_every_loop_even_one_that_would_fit(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    relay.request(0.001, agent="cheap")
    assert relay.spend_until_stopped(0.4) == 2
    assert relay.request(0.001, agent="cheap")


def test_a_hold_whose_process_cannot_be_told_expires(home):
    home.limit(day_usd=1)
    crashed = Relay(home, "crashed")
    crashed.request(0.4)
    crashed.begin()
    other = Relay(home, "other", crashed.now_ms)
    asked = other.ask()
    assert asked.verdict == "wait"
    assert asked.again(61 * MINUTE_MS).verdict == "cap"


def test_a_resumed_session_counts_its_past_but_not_as_a_fast_burn(home):
    home.limit(session_usd=50.05, rate_usd_per_min=1)
    home.append(
        prompt(NOON_MS - DAY_MS),
        response(49.7, NOON_MS - DAY_MS),
        *(response(0.1, NOON_MS - DAY_MS + n) for n in (1, 2, 3)),
    )
    relay = Relay(home, source="resume")
    assert home.ledger_usd() == 50
    relay.now_ms += 1
    assert "session limit" in relay.prompt()["refuse"]
    assert "rate" not in relay.prompt()["refuse"].partition("\n")[0]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.thorough(first=3)
def test_parallel_loops_never_pass_a_limit_though_workers_are_replaced(home, seed):
    dice, limit = random.Random(seed), 5
    home.limit(session_usd=limit)
    relay, flying, waiting = Relay(home, env=HEADLESS), {}, {}
    live = [None, "a", "b", "c", "d"]
    while live:
        agent = dice.choice(live)
        if dice.random() < 0.1:
            relay.restart()
        if agent in flying:
            asked, cap = flying.pop(agent)
            asked.end(min(dice.randint(10, 30) / 100, cap / 100_000))
            continue
        asked = waiting.pop(agent).again() if agent in waiting else relay.ask(agent)
        if asked.verdict == "stop":
            live.remove(agent)
        elif asked.verdict == "wait":
            waiting[agent] = asked
        else:
            flying[agent] = asked.launch(), asked.reply.get("cap", 128_000)
    assert limit - 0.3 <= relay.total_usd <= limit + 1e-9
    assert home.ledger_usd() == pytest.approx(relay.total_usd)
    assert guards.holds(home.db, relay.now_ms) == []


def test_the_state_stays_small_through_hundreds_of_subagents(home):
    home.configure(mode="observe")
    relay = Relay(home)
    for n in range(200):
        relay.send("Spawn", tool_use_id=str(n))
        relay.send("SubagentStart", agent_id=f"a{n}", agent_type="Explore")
        relay.request(0.01, agent=f"a{n}")
        relay.tool_results(agent=f"a{n}")
        relay.send("AgentEnd", agent_id=f"a{n}")
    assert len(relay.saved) < 8000


def test_one_dear_first_request_does_not_refuse_the_next_session(home):
    home.limit(day_usd=10)
    Relay(home, "first").request(8)
    assert Relay(home, "second").request(0.1) is None
