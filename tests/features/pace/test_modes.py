"""The table of modes, the windows that feed it, and the forecast."""

import json
import os

import pytest

from mcp_cost import clock, manifest
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import in_dollars
from mcp_cost.ledger.db import set_meta
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, pace_at, remaining, save_state, state_file, use

COLUMNS = ("exploration", "max_subagents", "validation", "broad_refactor", "checkpoint")
TABLE = {
    "healthy": ("normal", 4, "comprehensive", "yes", "no"),
    "moderate": ("focused", 2, "targeted, plus critical integration", "with strong reason", "no"),
    "low": ("targeted", 1, "targeted", "no", "after the next unit"),
    "critical": (
        "current task only",
        0,
        "essential",
        "no",
        "now, with a continuation plan, then stop",
    ),
}
PRO = {"CLAUDE_PACE_PLAN": "pro"}


def test_the_table_holds_at_every_boundary_of_every_window(home):
    modes = {100: "healthy", 60.1: "healthy", 60: "moderate", 30: "moderate", 29.9: "low"}
    modes |= {10: "low", 9.9: "critical", 0: "critical"}
    for window in ("short_window", "weekly", "model_weekly", "context"):
        for left, mode in modes.items():
            for figure in ({"remaining_percentage": left}, {"used_percentage": 100 - left}):
                save_state(home, **{window: figure})
                found = pace_at(home)
                assert (found["mode"], found["governing_window"]) == (mode, window)
                assert tuple(found[column] for column in COLUMNS) == TABLE[mode]
                assert found["signal_quality"] == "measured"


@pytest.mark.parametrize(
    ("size", "left", "mode", "validation", "checkpoint"),
    [
        ("small", 90, "healthy", "targeted", "no"),
        ("small", 50, "moderate", "targeted", "no"),
        ("small", 5, "critical", "essential", TABLE["critical"][4]),
        ("large", 90, "moderate", TABLE["moderate"][2], "no"),
        ("large", 20, "critical", "essential", TABLE["critical"][4]),
        ("large", 5, "critical", "essential", TABLE["critical"][4]),
        ("open-ended", 90, "moderate", TABLE["moderate"][2], "after the next unit"),
    ],
)
def test_task_size_adjusts_the_way_of_working(home, size, left, mode, validation, checkpoint):
    save_state(home, weekly={"remaining_percentage": left})
    found = pace_at(home, task_size=size)
    assert (found["mode"], found["validation"], found["checkpoint"]) == (
        mode,
        validation,
        checkpoint,
    )


def test_with_no_figure_the_pace_is_unknown_and_work_goes_on_as_usual(home):
    found = home.json("pace")
    assert (found["mode"], found["signal_quality"], found["max_subagents"]) == (
        "unknown",
        "none",
        4,
    )


@pytest.mark.parametrize("key", ["day_usd", "week_usd", "month_usd"])
def test_a_dollar_limit_sets_the_pace_but_only_as_advice(home, key):
    home.limit(**{key: 10})
    home.append(lines.response(8, NOON_MS - MINUTE_MS))
    home.scan()
    found = pace_at(home)
    assert (found["mode"], found["governing_window"]) == ("low", key)
    assert found["enforced_max_subagents"] is None


def test_a_teams_budget_is_a_window_that_is_judged_by_the_time_left(home, monkeypatch):
    known = []
    monkeypatch.setattr("mcp_cost.features.team.status.windows", lambda _: known)
    manifest.load.cache_clear()
    said = []
    for days_left in (1.5, 20):
        resets_ms = NOON_MS + round(days_left * DAY_MS)
        known[:] = [in_dollars("team_month_usd", 100, 91, resets_ms, "team")]
        said.append(pace_at(home, env={"CYCLES_BASE_URL": "unused"})["summary"].partition(";")[0])
    manifest.load.cache_clear()
    left = "9% of the team's monthly limit is left"
    assert said == [f"Pace is healthy: {left}", f"Pace is critical: {left}"]


@pytest.mark.parametrize(
    ("began_on", "days", "last_hour", "mode"),
    [(5, 29, 0, "healthy"), (30, 4, 0, "low"), (5, 29, 30, "low")],
)
def test_a_month_on_budget_is_left_alone_unless_the_last_hour_would_end_it(
    home, began_on, days, last_hour, mode
):
    home.configure(limits={"month_usd": 100, "day_usd": None}, month_starts_on=began_on)
    each = (81 - last_hour) / days
    home.append(*(lines.response(each, NOON_MS - n * DAY_MS - 6 * HOUR_MS) for n in range(days)))
    home.append(lines.response(last_hour or 0.001, NOON_MS - MINUTE_MS))
    home.scan()
    assert pace_at(home)["mode"] == mode
    assert bool(Relay(home, OTHER).prompt()["context"]) == (mode != "healthy")


def test_tokens_are_weighted_and_the_plan_sizes_the_default_budget(home):
    usage = {"input_tokens": 100_000, "output_tokens": 100_000, "cache_read_input_tokens": 650_000}
    usage["cache_creation_input_tokens"] = 100_000
    home.append(lines.response(0, NOON_MS - DAY_MS, usage=usage))
    home.scan()
    for plan, left in (("pro", 90), ("max-5x", 98), ("max-20x", 99.5)):
        weekly = pace_at(home, plan=plan)["windows"]["weekly"]
        assert (weekly["remaining_percentage"], weekly["signal_quality"]) == (
            left,
            "estimated-plan-default",
        )
    assert "weekly" not in pace_at(home, plan="pro", estimate=False)["windows"]


def test_the_plan_comes_from_the_flag_the_variable_the_file_then_the_tier(home):
    account = {"oauthAccount": {"organizationRateLimitTier": "default_claude_max_20x"}}
    (home.claude_dir / ".claude.json").write_text(json.dumps(account))
    assert home.json("pace")["plan"] == "max-20x"
    assert home.json("pace", "--no-detect-plan")["plan"] is None
    assert pace_at(home, env={"CLAUDE_PACE_DETECT_PLAN": "0"}, look_up_plan=True)["plan"] is None
    save_state(home, plan="Max 5x")
    assert pace_at(home)["plan"] == "max-5x"
    assert pace_at(home, env=PRO)["plan"] == "pro"
    assert pace_at(home, env=PRO, plan="max-20x")["plan"] == "max-20x"


def test_a_plan_default_reaches_low_but_never_critical_and_is_not_enforced(home):
    use(home, 7_800_000, NOON_MS - DAY_MS)
    for size in ("medium", "large"):
        found = pace_at(home, task_size=size, env=PRO)
        assert (found["mode"], found["enforced_max_subagents"]) == ("low", None)
    save_state(home, short_window={"remaining_percentage": 8})
    assert pace_at(home, env=PRO)["governing_window"] == "short_window"


def test_use_beyond_the_assumed_budget_withdraws_the_share_and_becomes_a_floor(home):
    use(home, 20_000_000, NOON_MS - DAY_MS)
    for _ in range(2):
        found = pace_at(home, env=PRO)
        assert (found["mode"], remaining(found)["weekly"]) == ("healthy", None)
    use(home, 10_000_000, NOON_MS + 7 * DAY_MS)
    assert remaining(pace_at(home, NOON_MS + 8 * DAY_MS, env=PRO))["weekly"] == 50


def test_an_unfinished_scan_holds_a_stated_budget_at_low(home):
    env = {"CLAUDE_PACE_BUDGETS": '{"short_window":1000}'}
    use(home, 950)
    assert pace_at(home, env=env)["mode"] == "critical"
    set_meta(home.db, "scan_started_ms", clock.now_ms() + 1)
    assert pace_at(home, env=env)["mode"] == "low"


def test_use_over_an_hour_ahead_is_ignored(home):
    use(home, 100, NOON_MS + 50 * MINUTE_MS)
    use(home, 500, NOON_MS + 70 * MINUTE_MS)
    found = pace_at(
        home, NOON_MS + 5 * MINUTE_MS - 1, env={"CLAUDE_PACE_BUDGETS": '{"weekly":1000}'}
    )
    assert remaining(found) == {"weekly": 90}


def test_a_five_hour_window_opens_with_the_first_use_after_the_last_one_closed(home):
    for hours_ago in (7, 3, 1):
        use(home, 100, NOON_MS - hours_ago * HOUR_MS)
    window = pace_at(home, env={"CLAUDE_PACE_BUDGETS": '{"short_window":1000}'})["windows"][
        "short_window"
    ]
    assert (window["remaining_percentage"], window["resets_at"]) == (90, "2026-08-03T16:00:00Z")


def test_the_forecast_sets_running_out_against_the_reset(home):
    for hours, out, in_time in ((3, "13:20", True), (1, "14:40", False)):
        resets_at = clock.iso(NOON_MS + hours * HOUR_MS)
        save_state(home, five_hour={"used_percentage": 60, "resets_at": resets_at})
        window = pace_at(home)["windows"]["short_window"]
        assert (window["runs_out_at"], window["runs_out_before_reset"]) == (
            f"2026-08-03T{out}:00Z",
            in_time,
        )


@pytest.mark.parametrize(
    "fields",
    [
        {"available": False},
        {"updated_at": clock.iso(NOON_MS + 61 * MINUTE_MS)},
        {"updated_at": clock.iso(NOON_MS - 6 * HOUR_MS)},
        {"five_hour": {"used_percentage": 95, "resets_at": NOON_MS // 1000}},
    ],
)
def test_a_reading_that_is_unavailable_ahead_or_past_its_reset_is_void(home, fields):
    save_state(home, **{"five_hour": {"used_percentage": 95}, **fields})
    assert pace_at(home)["signal_quality"] == "none"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_raw_status_line_json_is_a_state_file_wherever_the_variable_points(home, encoding):
    limits = {"seven_day": {"used_percentage": 75, "resets_at": NOON_MS // 1000 + 60}}
    document = {"rate_limits": limits, "context_window": {"used_percentage": 5}}
    path = home.root / "étât d'usage.json"
    path.write_text(json.dumps(document, indent=2), encoding, newline="\r\n")
    os.utime(path, (NOON_MS / 1000,) * 2)
    found = pace_at(home, env={"CLAUDE_PACE_STATE": str(path)})
    assert remaining(found) == {"weekly": 25, "context": 95}


def test_bad_input_is_named_and_the_rest_still_counts(home):
    save_state(home, five_hour={"used_percentage": "95%"}, weekly={"used_percentage": 50})
    found = pace_at(home, env={"CLAUDE_PACE_PLAN": "ultra", "CLAUDE_PACE_BUDGETS": "{weekly: 5}"})
    assert remaining(found) == {"weekly": 50}
    for note, name in zip(found["notes"], ("five_hour", "_PLAN", "_BUDGETS"), strict=True):
        assert name in note
    state_file(home).write_text('{"weekly": {},}')
    assert "trailing comma" in pace_at(home)["notes"][0]


def test_a_reset_time_too_far_off_neither_keeps_a_reading_alive_nor_calibrates(home):
    save_state(home, five_hour={"used_percentage": 95, "resets_at": "2030-01-01T00:00:00Z"})
    assert pace_at(home)["mode"] == "critical"
    assert remaining(pace_at(home, NOON_MS + DAY_MS)) == {}
