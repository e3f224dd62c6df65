"""Whether the allowance will last, and what follows from that."""

import pytest

from benchmarks import weeks
from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.features.pace import queries
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, measure_week, pace_at, save_state, windows

MONDAY_MS = NOON_MS - 12 * HOUR_MS


def spawns(relay, count=3):
    return sum("deny" not in relay.send("Spawn", tool_use_id=str(n)) for n in range(count))


def week(home, used, resets_ms, at_ms=NOON_MS):
    save_state(home, at_ms, weekly={"used_percentage": used, "resets_at": clock.iso(resets_ms)})


@pytest.mark.parametrize(
    ("used", "days_left", "outlook", "words"),
    [
        (38, 6.5, "too_fast", "At this pace the week runs out on Wednesday, four days early."),
        (55, 4.5, "too_fast", "At this pace the week runs out on Wednesday, two days early."),
        (97, 0.5, "too_fast", "At this pace the week runs out at about 17:10, 7 hours early."),
        (100, 1, "too_fast", "The week is used up."),
        (14, 6, "on_track", "At this pace the week lasts until it resets."),
        (50, 4, "on_track", "At this pace the week will be close; it is too early to tell."),
        (3, 6.99, "on_track", "At this pace the week lasts until it resets."),
        (75, 1 / 24, "on_track", "At this pace the week lasts until it resets."),
    ],
)
def test_what_is_left_is_set_against_the_time_left(home, used, days_left, outlook, words):
    week(home, used, NOON_MS + round(days_left * DAY_MS))
    found = pace_at(home)
    assert (found["outlook"], found["outlook_summary"]) == (outlook, words)


@pytest.mark.parametrize(("zone", "lead_hours"), [("UTC", 0), ("Pacific/Auckland", 12)])
@pytest.mark.parametrize(("days", "outlook"), [(range(5), "on_track"), (range(7), "too_fast")])
def test_days_off_are_no_burn_time_where_history_shows_them(home, days, outlook, zone, lead_hours):
    """It is Friday evening, with 85% used and the reset on Monday."""
    home.configure(timezone=zone)
    monday_ms = MONDAY_MS - lead_hours * HOUR_MS
    now_ms = monday_ms + 4 * DAY_MS + 18 * HOUR_MS
    worked = (
        monday_ms + (7 * back + day) * DAY_MS + hour * HOUR_MS
        for back in range(-2, 1)
        for day in days
        for hour in (9, 13, 16)
    )
    home.append(*(lines.response(1, at_ms) for at_ms in worked if at_ms < now_ms))
    home.scan()
    week(home, 85, monday_ms + 7 * DAY_MS, now_ms)
    assert pace_at(home, now_ms)["outlook"] == outlook


def test_use_on_another_machine_is_noted_from_the_gaps_between_readings(home):
    relay = Relay(home)
    for hours, used in ((0, 10), (1, 14), (10, 15), (10, 27)):
        relay.now_ms += hours * HOUR_MS
        windows(relay, week=used).request(0.01)
    assert [rise.percent for rise in queries.rises(home.db, 0, 0)] == [12]


def test_the_model_is_told_once_a_week_that_it_is_too_fast_and_what_to_do(home):
    relay, heard = Relay(home), []
    for days, used in ((0, 5), (0, 38), (0, 39), (7, 2), (7, 38), (7, 39)):
        relay.now_ms = max(relay.now_ms, NOON_MS + days * DAY_MS)
        windows(relay, week=used, week_ms=NOON_MS + (days + 6) * DAY_MS).request(0.01)
        heard.append("".join(relay.tool_results()["context"]))
    assert ["early" in text for text in heard] == [0, 1, 0, 0, 1, 0]
    assert "early. To make it last: run fewer subagents" in heard[1]
    assert pace_at(home, relay.now_ms)["mode"] == "moderate"


@pytest.mark.parametrize(
    ("figures", "started"),
    [
        ({"short": 10, "week": 75, "week_ms": NOON_MS + HOUR_MS}, 3),
        ({"short": 10, "week": 95, "week_ms": NOON_MS + HOUR_MS}, 3),
        ({"short": 10, "week": 99.5, "week_ms": NOON_MS + HOUR_MS}, 0),
        ({"short": 10, "week": 75}, 1),
        ({"short": 85, "week": 10, "short_ms": NOON_MS + 10 * MINUTE_MS}, 3),
        ({"short": 85, "week": 95, "week_ms": NOON_MS + HOUR_MS}, 1),
    ],
)
def test_the_cap_lifts_for_a_window_that_resets_before_it_can_run_out(home, figures, started):
    relay = windows(Relay(home), **figures)
    relay.request(0.01)
    assert ("(enforced)" in "".join(relay.tool_results()["context"])) == (started < 2)
    assert spawns(relay) == started


@pytest.mark.parametrize(
    ("used", "resets_in_ms", "age_ms"),
    [
        (None, DAY_MS, 0),
        (95, 2 * DAY_MS, 25 * HOUR_MS),
        (95, -1000, HOUR_MS),
        (95, 400 * DAY_MS, 0),
        (500, DAY_MS, 0),
        (-5, DAY_MS, 0),
        ("95", DAY_MS, 0),
    ],
)
def test_a_missing_stale_or_absurd_reading_is_unknown_and_enforces_nothing(
    home, used, resets_in_ms, age_ms
):
    home.configure(pace={"reserve_percent": 10})
    relay = Relay(home, now_ms=NOON_MS - age_ms)
    windows(relay, 5, used, week_ms=NOON_MS + resets_in_ms).request(0.01)
    relay.now_ms = max(relay.now_ms, NOON_MS)
    found = pace_at(home, relay.now_ms)
    assert (found["outlook"], found["enforced_max_subagents"]) == ("unknown", None)
    assert (spawns(relay), relay.request(0.01)) == (3, None)


def test_a_models_own_week_governs_work_on_that_model(home):
    relay = windows(Relay(home), 5, 5, seven_day_sonnet=95, seven_day_opus=99, seven_day_cowork=99)
    relay.request(0.01)
    assert "5% of the weekly sonnet window" in relay.send("Spawn", tool_use_id="1")["deny"]
    assert "deny" not in relay.send("Spawn", tool_use_id="2", model="haiku")


@pytest.mark.parametrize(
    ("used", "days_left", "outlook"),
    [(50, 25, "too_fast"), (10, 3, "on_track"), (65, 3, "unknown"), (130, 3, "too_fast")],
)
def test_a_gateways_spend_limit_is_a_window_of_its_own_sessions(home, used, days_left, outlook):
    relay = windows(Relay(home), spend_limit=used, week_ms=NOON_MS + days_left * DAY_MS)
    relay.request(0.01)
    found = pace_at(home, relay.now_ms)
    assert (found["governing_window"], found["outlook"]) == ("spend_limit", outlook)
    assert (spawns(relay), spawns(Relay(home, OTHER))) == (3 if used < 100 else 0, 3)


def test_the_slash_command_answers_by_itself(home):
    relay = windows(Relay(home), 10, 38, week_ms=NOON_MS + 6 * DAY_MS)
    relay.request(0.01)
    assert relay.command("pace").startswith("At this pace the week runs out on Thursday")
    assert "Pace is low for this large task" in relay.command("pace Large")
    assert "Exploration" not in relay.command("pace")
    assert "is not one of small" in relay.command("pace huge")


def test_reports_give_each_rows_share_of_a_measured_week(home, command):
    measure_week(home, 30, 20, clock.now_ms())
    assert command("report", "--json")["totals"]["estimated_week_percent"] == 20
    assert "estimate, which takes your weekly allowance" in " ".join(command("report").split())


@pytest.mark.parametrize(("lately", "a_week_before"), [(0.5, 0), (8, 120)])
def test_no_share_of_the_week_is_given_where_this_machine_saw_too_little_of_it(
    home, command, lately, a_week_before
):
    home.append(lines.response(a_week_before, clock.now_ms() - 8 * DAY_MS))
    measure_week(home, lately, 40, clock.now_ms())
    assert "estimated_week_percent" not in command("report", "--json")["totals"]


def test_over_simulated_weeks_it_warns_in_time_with_far_fewer_false_alarms_than_a_line():
    n = weeks.tally(weeks.two_machines, people=12, weeks=8, seed=3)
    assert n["outlook", "in time"] >= 0.75 * n["ran out"] > 10
    assert n["outlook", "false"] < n["linear", "false"] / 4
