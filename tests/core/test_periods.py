"""Months that turn over on a day other than the first."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from mcp_cost import clock
from mcp_cost.core.periods import period_bounds
from tests.support import lines
from tests.support.relay import Relay


@pytest.mark.parametrize(
    ("day", "today", "start", "end"),
    [
        (1, "2026-12-31", "2026-12-01", "2027-01-01"),
        (15, "2027-01-14", "2026-12-15", "2027-01-15"),
        (15, "2027-01-15", "2027-01-15", "2027-02-15"),
        (31, "2027-02-27", "2027-01-31", "2027-02-28"),
        (31, "2027-02-28", "2027-02-28", "2027-03-31"),
        (31, "2027-03-30", "2027-02-28", "2027-03-31"),
        (30, "2028-02-28", "2028-01-30", "2028-02-29"),
        (31, "2027-05-01", "2027-04-30", "2027-05-31"),
    ],
)
def test_a_month_runs_from_its_day_or_a_short_months_last(day, today, start, end):
    bounds = period_bounds("month", clock.parse_iso(f"{today}T12:00:00Z"), UTC, day)
    assert bounds == tuple(clock.parse_iso(f"{date}T00:00:00Z") for date in (start, end))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago"])
def test_months_leave_no_gap_whatever_the_day_and_the_clocks_do(zone):
    for day in range(1, 32):
        _, end = period_bounds("month", lines.NOON_MS, ZoneInfo(zone), day)
        for _ in range(20):
            start, later = period_bounds("month", end, ZoneInfo(zone), day)
            assert start == end
            assert period_bounds("month", later - 1, ZoneInfo(zone), day) == (start, later)
            end = later


@pytest.mark.parametrize(("day", "admitted"), [(1, 6), (20, 3), (26, 6)])
def test_a_monthly_limit_counts_from_that_day(home, day, admitted):
    home.configure(month_starts_on=day, limits={"month_usd": 2})
    home.append(lines.response(1, clock.parse_iso("2026-07-25T12:00:00Z"), session="july"))
    home.scan()
    assert Relay(home).spend_until_stopped(0.3) == admitted
