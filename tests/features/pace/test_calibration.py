"""Calibration by hand and by measurement, and what is estimated from it."""

import json
import random

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace import queries, readings
from mcp_cost.features.pace.allowance import Reading
from mcp_cost.ledger import sums
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, calibrate, pace_at, remaining, report, save_state, use

SCREEN = (
    *("--session-used", "58", "--session-resets-in", "4m"),
    *("--weekly-used", "22", "--weekly-resets", "Mon 9:59 AM"),
    *("--model-used", "23", "--model-name", "fable"),
)
WEEK = {"weekly_resets": "Thu 12:00 PM"}


def budget(found, key="weekly"):
    return found["windows"][key]["budget_weighted_tokens"]


@pytest.mark.parametrize("tokens", [0, 580_000])
def test_the_usage_screen_reads_back_as_42_and_78_percent_remaining(home, tokens):
    home.limit(day_usd=50)
    config = (home.state / "config.json").read_bytes()
    use(home, tokens, clock.now_ms() - 1000)
    done = home.cli("calibrate", *SCREEN)
    assert "Pace is healthy: about 42% of the 5-hour window is left" in done.stdout
    found = home.json("pace")
    assert (
        remaining(found).items() >= {"short_window": 42, "weekly": 78, "model_weekly": 77}.items()
    )
    assert (found["mode"], found["signal_quality"]) == ("healthy", "estimated-calibrated")
    assert budget(found, "short_window") == (1_000_000 if tokens else None)
    assert (home.state / "config.json").read_bytes() == config


def test_later_use_counts_on_from_the_figure_and_a_reset_starts_afresh(home):
    use(home, 5000)
    calibrate(home, weekly_used="50", **WEEK)
    use(home, 4500, NOON_MS + MINUTE_MS)
    found = pace_at(home, NOON_MS + HOUR_MS)
    assert (remaining(found), found["mode"], found["enforced_max_subagents"]) == (
        {"weekly": 5},
        "critical",
        0,
    )
    weekly = pace_at(home, NOON_MS + 4 * DAY_MS)["windows"]["weekly"]
    assert (weekly["remaining_percentage"], weekly["resets_at"]) == (100, "2026-08-13T12:00:00Z")


def test_a_models_window_counts_that_model_and_governs_only_work_on_it(home):
    use(home, 9000)
    use(home, 950, model="claude-fable-5-2")
    found = calibrate(home, model_used="95%", model_name="Fable", **WEEK)["pace"]
    assert (budget(found, "model_weekly"), found["mode"]) == (1000, "critical")
    relay = Relay(home)
    relay.request(0.01)
    assert pace_at(home, relay.now_ms)["mode"] == "healthy"
    assert "weekly fable window" in relay.send("Spawn", tool_use_id="1", model="fable")["deny"]


def test_a_window_with_no_reset_time_is_skipped(home):
    done = calibrate(home, session_used="58", weekly_used="22", **WEEK)
    assert list(done["skipped"]) == ["short_window"]
    assert remaining(done["pace"]) == {"weekly": 78}


def test_an_ambiguous_time_is_refused_by_name_and_nothing_is_saved(home):
    done = home.cli("calibrate", *SCREEN[:7], "01/02 9am")
    assert done.returncode == 2
    assert "--weekly-resets: '01/02 9am' is ambiguous" in done.stderr
    assert queries.calibrations(home.db, 0) == {}
    with pytest.raises(UserError, match="weekly_resets: 'Thu 9:59' is ambiguous"):
        calibrate(home, session_used="5", session_resets_in="4m", weekly_resets="Thu 9:59")
    assert queries.calibrations(home.db, 0) == {}


@pytest.mark.parametrize(
    ("used", "tokens"), [(40, 11_250), (37.1, 11_738), (37, 13_514), (80, 6250)]
)
def test_a_difference_over_35_percent_replaces_the_budget_and_less_is_blended(home, used, tokens):
    use(home, 5000)
    calibrate(home, weekly_used="50", **WEEK)
    found = calibrate(home, NOON_MS + 1, weekly_used=str(used), **WEEK)["pace"]
    assert (budget(found), remaining(found)) == (tokens, {"weekly": 100 - used})


def test_a_measured_reading_calibrates_and_calibrating_does_not_override_it(home):
    use(home, 4950)
    report(Relay(home), 50)
    found = calibrate(home, NOON_MS + MINUTE_MS, session_used="2", session_resets_in="2h")["pace"]
    assert (remaining(found), found["signal_quality"]) == ({"short_window": 50}, "measured")
    use(home, 2500, NOON_MS + 3 * HOUR_MS)
    found = pace_at(home, NOON_MS + 4 * HOUR_MS)
    assert (remaining(found), found["signal_quality"]) == (
        {"short_window": 75},
        "estimated-calibrated",
    )


def test_an_old_measurement_stands_until_there_is_later_use(home):
    use(home, 5000)
    save_state(home, weekly={"used_percentage": 50, "resets_at": clock.iso(NOON_MS + DAY_MS)})
    assert pace_at(home, NOON_MS + HOUR_MS)["signal_quality"] == "measured"
    use(home, 1000, NOON_MS + MINUTE_MS)
    found = pace_at(home, NOON_MS + HOUR_MS)
    assert (remaining(found), found["signal_quality"]) == ({"weekly": 40}, "estimated-calibrated")


def test_a_stated_budget_outranks_calibration_and_estimates_but_not_a_measurement(home):
    env = {"CLAUDE_PACE_BUDGETS": '{"weekly":20000}'}
    use(home, 5000)
    calibrate(home, weekly_used="50", **WEEK)
    assert remaining(pace_at(home, env=env)) == {"weekly": 75}
    use(home, 25_000)
    assert remaining(pace_at(home, env=env)) == {"weekly": 0}
    save_state(home, weekly={"used_percentage": 1})
    assert remaining(pace_at(home, env=env)) == {"weekly": 99}


@pytest.mark.parametrize(("days", "mode"), [(13, "critical"), (15, "low")])
def test_a_calibration_over_14_days_old_cannot_reach_critical(home, days, mode):
    use(home, 5000)
    calibrate(home, weekly_used="50", **WEEK)
    use(home, 9500, NOON_MS + days * DAY_MS - HOUR_MS)
    assert pace_at(home, NOON_MS + days * DAY_MS)["mode"] == mode


@pytest.mark.parametrize("told_by", ["user", "notice"])
def test_a_promotion_that_ended_discounts_the_budget_and_asks_for_a_new_one(home, told_by):
    use(home, 7500)
    if told_by == "user":
        calibrate(home, weekly_used="50", promo_boost="+50%", promo_ends="Aug 5", **WEEK)
    else:
        notices = [{"bar": "seven_day", "text": "+50% weekly limits promo through Aug 5"}]
        config = {"cachedGrowthBookFeatures": {"tengu_rate_limit_promo_notices": notices}}
        (home.claude_dir / ".claude.json").write_text(json.dumps(config))
        calibrate(home, weekly_used="50", **WEEK)
        (home.claude_dir / ".claude.json").write_text("{}")
    assert budget(pace_at(home, NOON_MS + DAY_MS)) == 15_000
    use(home, 9500, NOON_MS + 4 * DAY_MS)
    found = pace_at(home, NOON_MS + 5 * DAY_MS, look_up_plan=True)
    assert (budget(found), remaining(found), found["mode"]) == (10_000, {"weekly": 5}, "low")
    assert "a promotion ended after the calibration. Calibrate" in found["notes"][0]
    found = calibrate(home, NOON_MS + 5 * DAY_MS, weekly_used="95", **WEEK)["pace"]
    assert (budget(found), found["mode"], found["notes"]) == (10_000, "critical", [])


def test_use_in_any_span_agrees_with_adding_it_up(home):
    chance = random.Random(4)
    uses = [(NOON_MS + chance.randrange(2 * HOUR_MS), chance.randrange(1, 999)) for _ in range(80)]
    home.append(*(lines.response(0, at_ms, usage={"output_tokens": n}) for at_ms, n in uses))
    home.scan()
    for _ in range(200):
        start_ms, end_ms = sorted(chance.choice(uses)[0] + chance.choice((0, 1)) for _ in range(2))
        output = sum(n for at_ms, n in uses if start_ms <= at_ms < end_ms)
        assert queries.weighted_tokens(home.db, 0, start_ms, end_ms) == 5 * output
        assert sums.cost_between(home.db, start_ms, end_ms) == 1000 * output


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough(first=1)
def test_a_fortnight_of_changes_is_relearnt_in_one_reading_with_no_false_critical(home, seed):
    """One whole-percent reading a day, and estimates every three hours between.

    Day 2: the limit is halved. Days 4 and 5: a promotion doubles it. Day 8: a third of the
    week goes on use outside Claude Code. The first week stays well inside; the second runs dry.
    """
    chance, used, outside, modes = random.Random(seed), 0, 0, set()
    start_ms = NOON_MS - 12 * HOUR_MS
    for step in range(14 * 8):
        day, now_ms = step // 8, start_ms + step * 3 * HOUR_MS + HOUR_MS
        limit = 2_000_000 if day in (0, 1, 4, 5) else 1_000_000
        if step == 7 * 8:
            used = 0
        if step == 4 * 8:
            calibrate(home, now_ms, promo_boost="2x", promo_ends="Aug 8")
        if step == 8 * 8:
            outside = 330_000
        tokens = min(5 * chance.randrange(2000, 3200), limit - used - outside)
        used += tokens
        use(home, tokens, now_ms - MINUTE_MS)
        true_left = 100 - 100 * (used + outside) / limit
        if step % 8 == 7:
            resets_ms = start_ms + (day // 7 + 1) * 7 * DAY_MS
            reading = Reading("weekly", round(100 - true_left), resets_ms, now_ms, "relay")
            readings.record(home.db, 0, reading, now_ms)
        found = pace_at(home, now_ms)
        modes.add(found["mode"])
        assert found["mode"] != "critical" or true_left < 10.5, (step, found)
        if step % 8 == 7:
            assert remaining(found)["weekly"] == pytest.approx(true_left, abs=0.5)
            if day in (0, 2, 4, 6):  # The first reading, and the first after each change.
                assert budget(found) == pytest.approx(limit, rel=0.1)
        elif day in (3, 5, 7):
            assert remaining(found)["weekly"] == pytest.approx(true_left, abs=2)
    assert modes == {"healthy", "moderate", "low", "critical"}


def test_use_outside_claude_code_does_not_make_next_weeks_estimate_critical(home):
    use(home, 2000)
    calibrate(home, weekly_used="20", **WEEK)
    calibrate(home, NOON_MS + DAY_MS, weekly_used="80", **WEEK)
    use(home, 2400, NOON_MS + 4 * DAY_MS)
    found = pace_at(home, NOON_MS + 5 * DAY_MS)
    assert (remaining(found), found["mode"]) == ({"weekly": 4}, "low")


def test_a_session_on_an_api_key_is_not_paced_by_a_subscribers_readings(home):
    report(Relay(home, OTHER), 95)
    relay = Relay(home)
    relay.request(0.01)
    assert pace_at(home, relay.now_ms)["mode"] == "healthy"
