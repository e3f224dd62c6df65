"""Shares and times as they are shown and typed. Now is noon on Monday 3 August 2026, UTC."""

import contextlib
import random

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace.usage_screen import parse_boost, parse_last_day, parse_reset, parse_used
from tests.support.lines import NOON_MS

WEEK_MS = 7 * DAY_MS
TIMES = {
    "03T12:04": ["4m", "4 min", "in 4 minutes", "Resets in 4 min", " 4M "],
    "03T16:12": ["4h12m", "Resets in 4 hr 12 min", "4 hours, 12 minutes", "16:12", "4:12pm"],
    "05T15:00": ["2d 3h", "Wed 3pm", "wednesday at 3 p.m.", "Aug 5, 3pm", "5th August 15:00"],
    "10T09:59": [
        "Mon 9:59 AM",
        "Resets Mon 9:59\u202fAM",
        "Mon 09:59",
        "9.59am Mon",
        "Mon, Aug 10 9:59am",
    ],
    "04T09:00": ["tomorrow 9am", "9am", "Resets 11am (Europe/Berlin)", "Tues 9 AM UTC"],
    "06T12:00": [
        "Thu noon",
        "2026-08-06T12:00:00Z",
        "2026-08-06T14:00+02:00",
        "2026-08-06 12:00 pm",
    ],
    "07T14:00": [
        "Resets Aug 7 at 10am (America/New_York)",
        "Aug 7, 2026, 2:00 PM",
        "2026-08-07T14:00",
    ],
    "08T10:00": ["2026-08-08 10:00", "2026-08-08T10:00:00"],
}


@pytest.mark.parametrize(("text", "meant"), [(t, when) for when in TIMES for t in TIMES[when]])
def test_a_reset_time_is_read_as_shown_or_typed(text, meant):
    assert clock.iso(parse_reset(text, NOON_MS, None, WEEK_MS)) == f"2026-08-{meant}:00Z"


def test_a_time_with_no_am_or_pm_is_read_when_only_one_fits_the_window():
    assert parse_reset("3:00", NOON_MS, None, 5 * HOUR_MS) == NOON_MS + 3 * HOUR_MS


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("4", "no unit"),
        ("Thu 9:59", "ambiguous"),
        ("08/05 9am", "ambiguous"),
        ("Thu", "no time of day"),
        ("8d", "not within the next 7d"),
        ("Aug 1 9am", "not within"),
        ("Tue Aug 5 2026 9am", "not a time"),
        ("Feb 30 9am", "not a time"),
        ("13pm", "not a time of day"),
        ("9am (Mars/Olympus)", "not a time zone"),
        ("9am PST", "not a time"),
        ("9" * 101, "longer than 100"),
    ],
)
def test_a_time_that_is_ambiguous_or_impossible_is_refused(text, why):
    with pytest.raises(UserError, match=why):
        parse_reset(text, NOON_MS, None, WEEK_MS)


def test_shares_boosts_and_last_days_are_read_as_typed():
    assert {parse_used(t) for t in ("58", "58%", " 58 % used", "42% left", "58,0")} == {58}
    assert {parse_boost(t) for t in ("50", "+50%", "1.5x")} == {50}
    ends = [parse_last_day(t, NOON_MS, None) for t in ("Jul 31", "31 July", "2026-07-31")]
    assert set(map(clock.iso, ends)) == {"2026-08-01T00:00:00Z"}
    for parse, text in ((parse_used, "0.58"), (parse_boost, "2")):
        with pytest.raises(UserError, match="ambiguous"):
            parse(text)
    for text in ("101", "-5", "nan", "lots"):
        with pytest.raises(UserError, match="not a percentage"):
            parse_used(text)


def test_any_text_gives_a_time_inside_the_window_or_a_message():
    chance, read = random.Random(1), 0
    pieces = [piece for texts in TIMES.values() for text in texts for piece in text.split()]
    pieces += ["0", "99", ":", "(", ")", "(/)", "\0", "٣", "9999-99-99", ".", "-", "\ud800"]
    for _ in range(5000):
        text = chance.choice(("", " ")).join(chance.choices(pieces, k=chance.randint(1, 4)))
        with contextlib.suppress(UserError):
            assert 0 < parse_reset(text, NOON_MS, None, WEEK_MS) - NOON_MS < WEEK_MS + HOUR_MS
            read += 1
        with contextlib.suppress(UserError):
            assert parse_last_day(text, NOON_MS, None) > 0
    assert read > 200
